"""The paper's claims, measured. Prints the tables and draws the plots of docs/experiments.md."""
