"""One file of cases for each operator family."""
