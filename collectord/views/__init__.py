"""What people look at: the status table, the leaderboard, the report, exports and metrics."""
