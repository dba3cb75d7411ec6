scatterd_test(snapshots_daemon SOURCES test_daemon.c LIBRARIES http_support)
scatterd_python_test(snapshots_format -m pytest -q -p no:cacheprovider tests/snapshots)
