# An ordinary rocBLAS client. Nothing here knows of elfpatch: `elfpatch env` points CMake at a bundle.
cmake_minimum_required(VERSION 3.21)
project(version LANGUAGES C CXX)

find_package(rocblas CONFIG REQUIRED)

add_executable(version version.c)
target_link_libraries(version PRIVATE roc::rocblas)
