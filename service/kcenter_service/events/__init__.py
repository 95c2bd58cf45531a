"""Events as one table of columns, the rules that they must meet, and the stream log's records."""
