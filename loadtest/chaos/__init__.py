"""Three replicas on a real broker, under faults, against a model that shares no code with them."""
