cmake_minimum_required(VERSION 3.25)
project(p4chain CXX)

option(SANITIZE "Build with AddressSanitizer and UndefinedBehaviorSanitizer" OFF)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
# Most of the time of compiling and linting a file goes into its headers.
set(CMAKE_UNITY_BUILD ON)
set(CMAKE_UNITY_BUILD_BATCH_SIZE 18)

find_package(PkgConfig REQUIRED)
pkg_check_modules(DPDK REQUIRED IMPORTED_TARGET libdpdk)
find_package(nlohmann_json REQUIRED)
find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module)
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
                OUTPUT_STRIP_TRAILING_WHITESPACE OUTPUT_VARIABLE nanobind_ROOT)
find_package(nanobind CONFIG REQUIRED)

if(SANITIZE)
  add_compile_options(-O1 -g1 -fsanitize=address,undefined -fno-sanitize-recover=all -D_GLIBCXX_ASSERTIONS)
  add_link_options(-fsanitize=address,undefined)
else()
  # Vectorised copies of fields that were just written one by one stall on those writes.
  add_compile_options(-O3 -g1 -fno-tree-vectorize -fno-plt)
  set(CMAKE_INTERPROCEDURAL_OPTIMIZATION ON)
endif()

set(PACKAGE ${CMAKE_SOURCE_DIR}/p4chain_dpdk)
set(P4 ${CMAKE_SOURCE_DIR}/../p4src)
set(CONTROLLER ${CMAKE_SOURCE_DIR}/../controller/p4chain)
file(GLOB SHARED_SOURCES CONFIGURE_DEPENDS ${P4}/*.p4 ${CONTROLLER}/traffic.py ${CONTROLLER}/model/*.py)
add_custom_command(
  OUTPUT shared.hpp
  COMMAND ${Python_EXECUTABLE} -m p4chain_dpdk.shared_header shared.hpp
  DEPENDS ${SHARED_SOURCES} ${PACKAGE}/shared_header.py)

file(GLOB SOURCES CONFIGURE_DEPENDS
     base/*.cpp packet/*.cpp pipeline/*.cpp ports/*.cpp switch/*.cpp worker/*.cpp worker/functions/*.cpp)
list(FILTER SOURCES EXCLUDE REGEX bindings.cpp)
add_library(data_plane STATIC ${SOURCES} shared.hpp)
target_include_directories(data_plane PUBLIC ${CMAKE_SOURCE_DIR} ${CMAKE_BINARY_DIR})
target_compile_definitions(data_plane PUBLIC ALLOW_EXPERIMENTAL_API)
target_compile_options(data_plane PRIVATE -Wall -Wextra -Wshadow -Wconversion -Wno-sign-conversion)
target_link_libraries(data_plane PUBLIC PkgConfig::DPDK nlohmann_json::nlohmann_json ${CMAKE_DL_LIBS})

nanobind_add_module(_native NOSTRIP switch/bindings.cpp)
target_link_libraries(_native PRIVATE data_plane)

if(SANITIZE)
  find_package(GTest REQUIRED)
  file(GLOB TEST_SOURCES CONFIGURE_DEPENDS ${CMAKE_SOURCE_DIR}/../tests/native/*.cpp)
  add_executable(native_tests ${TEST_SOURCES})
  target_link_libraries(native_tests PRIVATE data_plane GTest::gtest_main)
else()
  set_target_properties(_native PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PACKAGE})
  file(GLOB TRANSLATOR CONFIGURE_DEPENDS ${PACKAGE}/*.py ${PACKAGE}/*.hpp)
  add_custom_command(
    OUTPUT program.stamp
    COMMAND ${Python_EXECUTABLE} -m p4chain_dpdk.translate ${P4}/compiled/chain.spec
    COMMAND ${CMAKE_COMMAND} -E touch program.stamp
    DEPENDS ${P4}/compiled/chain.spec ${TRANSLATOR}
    COMMENT "Translating the pipeline")
  add_custom_target(program ALL DEPENDS program.stamp)
endif()
