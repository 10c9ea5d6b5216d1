"""Types and rules. Nothing here touches a file or reads the clock."""
