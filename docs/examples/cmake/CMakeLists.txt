# cmake -S . -B build -DKERNELS=/path/to/generated && cmake --build build && build/demo
cmake_minimum_required(VERSION 3.24)
set(CMAKE_CUDA_ARCHITECTURES native CACHE STRING "The GPUs to build for")
project(demo LANGUAGES CXX CUDA)

set(KERNELS "" CACHE PATH "A folder that cuspec generated")
file(GLOB kernel_sources CONFIGURE_DEPENDS "${KERNELS}/*.cu")

add_library(kernels STATIC ${kernel_sources})
target_compile_features(kernels PUBLIC cxx_std_17 cuda_std_17)
target_include_directories(kernels PUBLIC "${KERNELS}")
target_include_directories(kernels SYSTEM PUBLIC ${CMAKE_CUDA_TOOLKIT_INCLUDE_DIRECTORIES})

add_executable(demo main.cpp)
target_link_libraries(demo PRIVATE kernels)
