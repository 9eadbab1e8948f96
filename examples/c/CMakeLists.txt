# cmake -S examples/c -B build -DCMAKE_PREFIX_PATH=PREFIX && cmake --build build
cmake_minimum_required(VERSION 3.16)
project(ambivec_example C)
find_package(ambivec 0.1 REQUIRED)

add_executable(solve solve.c)
target_link_libraries(solve ambivec::ambivec)

add_executable(solve_static solve.c)
target_link_libraries(solve_static ambivec::static)
