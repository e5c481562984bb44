"""Many learners on many streams: the runs, their statistics and the report."""
