"""Decoders, which turn JSON, Arrow and the records of bound topics into one event table."""
