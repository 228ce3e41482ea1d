"""Times rushlight beside other CPU runtimes. See README.md in this folder."""
