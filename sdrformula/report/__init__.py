"""Results as people read them: the summary and the plots."""
