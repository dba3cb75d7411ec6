"""The benchmark. tests/bench/run.sh builds the daemon, installs the peers and runs it."""
