"""The points of full mode: their rows, their ids and their expiries."""
