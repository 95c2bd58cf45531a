"""The state that the log builds, and the pipeline that keeps it up to date."""
