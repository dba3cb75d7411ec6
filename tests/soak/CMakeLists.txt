# Short forms, which keep the long runs working.
scatterd_python_test(soak_mixed -m soak mixed --seconds 2 --clients 16)
scatterd_python_test(soak_connections -m soak connections --connections 100)
scatterd_python_test(soak_restarts -m soak restarts --cycles 3)
scatterd_python_test(soak_kills -m soak kills --cycles 8)
scatterd_python_test(soak_bounds -m soak bounds --table 8 --tensors 5000 --untimed)
scatterd_python_test(soak_clicks -m soak clicks --max-rows 8000)

add_executable(serve_bags serve_bags.c)
target_link_libraries(serve_bags PRIVATE scatterd_client)
scatterd_python_test(soak_steps -m soak steps --requests 1000)
