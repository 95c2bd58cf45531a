"""The kcenter service: a log of events in, centres over HTTP out."""
