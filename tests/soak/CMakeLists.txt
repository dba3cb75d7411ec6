# Short forms, which keep the long runs working.
scatterd_python_test(soak_mixed -m soak mixed --seconds 2 --clients 16)
scatterd_python_test(soak_connections -m soak connections --connections 100)
scatterd_python_test(soak_restarts -m soak restarts --cycles 3)
scatterd_python_test(soak_kills -m soak kills --cycles 8)
