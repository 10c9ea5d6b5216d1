from collectord.cli import main

main()
