cmake_minimum_required(VERSION 3.25)
project(p4chain NONE)

option(SANITIZE "Build with AddressSanitizer and UndefinedBehaviorSanitizer" OFF)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
# Most of the time of compiling and linting a file goes into its headers.
set(CMAKE_UNITY_BUILD ON)
set(CMAKE_UNITY_BUILD_BATCH_SIZE 20)

# pip cannot install system packages, so name all that are missing at once.
include(CheckLanguage)
check_language(CXX)
if(CMAKE_CXX_COMPILER)
  enable_language(CXX)
else()
  unset(CMAKE_CXX_COMPILER CACHE)
  message(FATAL_ERROR "p4chain needs a C++ compiler and more. On Debian:\n"
                      "  sudo apt-get install g++ pkgconf libdpdk-dev libhyperscan-dev libpcre2-dev "
                      "libxdp-dev libbpf-dev libc-ares-dev zlib1g-dev libssl-dev libprotobuf-dev "
                      "protobuf-compiler python3-dev")
endif()
find_package(PkgConfig)
if(PKG_CONFIG_FOUND)
  pkg_check_modules(DPDK IMPORTED_TARGET libdpdk>=22.11)
endif()
find_library(HYPERSCAN hs)
find_library(PCRE2 pcre2-8)
find_library(XDP xdp)
find_library(BPF bpf)
find_library(CARES cares)
find_package(ZLIB QUIET)
find_library(PROTOBUF protobuf-lite)
find_program(PROTOC protoc)
find_package(OpenSSL 3 QUIET)
find_package(Python 3.11 COMPONENTS Interpreter Development.Module)
set(FOUND PKG_CONFIG_FOUND DPDK_FOUND HYPERSCAN PCRE2 XDP BPF CARES ZLIB_FOUND OPENSSL_FOUND
    PROTOBUF PROTOC Python_FOUND)
set(DEBIAN_PACKAGES pkgconf libdpdk-dev libhyperscan-dev libpcre2-dev libxdp-dev libbpf-dev
    libc-ares-dev zlib1g-dev libssl-dev libprotobuf-dev protobuf-compiler python3-dev)
foreach(found package IN ZIP_LISTS FOUND DEBIAN_PACKAGES)
  if(NOT ${found})
    string(APPEND MISSING " ${package}")
  endif()
endforeach()
if(MISSING)
  message(FATAL_ERROR "p4chain needs more system packages. On Debian:\n"
                      "  sudo apt-get install${MISSING}")
endif()

execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
                OUTPUT_STRIP_TRAILING_WHITESPACE OUTPUT_VARIABLE nanobind_ROOT)
find_package(nanobind CONFIG REQUIRED)

if(SANITIZE)
  add_compile_options(-O0 -g1 -fsanitize=address,undefined -fno-sanitize-recover=all -D_GLIBCXX_ASSERTIONS)
  add_link_options(-fsanitize=address,undefined)
else()
  # Vectorised copies of fields that were just written one by one stall on those writes.
  add_compile_options(-O3 -g1 -fno-tree-vectorize -fno-plt)
  # DPDK's flags name an old processor, for which gcc cuts wide loads and stores in two.
  add_compile_options(-mtune=generic)
  # By default the code that reads plans uses up what may be inlined, before the packet path has had its turn.
  add_compile_options(--param=inline-unit-growth=100)
  set(CMAKE_INTERPROCEDURAL_OPTIMIZATION ON)
  # gcc 12 names the fields of an inline coroutine's frame differently in each file, and then objects.
  add_link_options($<$<CXX_COMPILER_ID:GNU>:-Wno-odr>)
endif()

set(CODEGEN ${CMAKE_SOURCE_DIR}/p4chain_codegen)
set(P4 ${CMAKE_SOURCE_DIR}/../p4src)
cmake_path(SET CONTROLLER NORMALIZE ${CMAKE_SOURCE_DIR}/../controller/p4chain)
# Under pip, the packages are not installed yet.
set(RUN_MODULE ${CMAKE_COMMAND} -E env
    --modify PYTHONPATH=path_list_prepend:${CMAKE_SOURCE_DIR}
    --modify PYTHONPATH=path_list_prepend:${CONTROLLER}/..
    ${Python_EXECUTABLE} -m)
file(GLOB SHARED_SOURCES CONFIGURE_DEPENDS ${P4}/*.p4 ${CONTROLLER}/pipeline/*.py
     ${CONTROLLER}/functions/*.py ${CONTROLLER}/functions/*/__init__.py)
add_custom_command(
  OUTPUT shared.hpp
  COMMAND ${RUN_MODULE} p4chain_codegen.shared_header shared.hpp
  DEPENDS ${SHARED_SOURCES} ${CODEGEN}/shared_header.py)

# The workers' protocol and the functions' settings, for both sides.
cmake_path(GET CONTROLLER PARENT_PATH PROTO_ROOT)
file(GLOB PROTOS CONFIGURE_DEPENDS RELATIVE ${PROTO_ROOT} ${CONTROLLER}/proto/*.proto
     ${CONTROLLER}/functions/*/*.proto)
list(TRANSFORM PROTOS PREPEND ${PROTO_ROOT}/ OUTPUT_VARIABLE PROTO_PATHS)
set(GENERATED ${CMAKE_BINARY_DIR}/messages)
list(TRANSFORM PROTOS REPLACE "(.*).proto$" "${GENERATED}/\\1.pb.cc" OUTPUT_VARIABLE MESSAGES)
file(MAKE_DIRECTORY ${GENERATED})
add_custom_command(
  OUTPUT ${MESSAGES}
  COMMAND ${PROTOC} -I${PROTO_ROOT} --cpp_out=${GENERATED} ${PROTO_PATHS}
  DEPENDS ${PROTO_PATHS})
add_custom_target(generated DEPENDS shared.hpp ${MESSAGES})
add_library(messages STATIC ${MESSAGES})
add_dependencies(messages generated)
# They are off the packets' path, and so are built for the least time.
set_target_properties(messages PROPERTIES INTERPROCEDURAL_OPTIMIZATION OFF)
target_compile_options(messages PRIVATE $<IF:$<BOOL:${SANITIZE}>,-O0,-O1>)
target_include_directories(messages SYSTEM PUBLIC ${GENERATED})
target_link_libraries(messages PUBLIC ${PROTOBUF})

file(GLOB_RECURSE SOURCES CONFIGURE_DEPENDS dataplane/*.cpp)
list(FILTER SOURCES EXCLUDE REGEX bindings.cpp)
add_library(data_plane STATIC ${SOURCES} shared.hpp)
target_include_directories(data_plane PUBLIC dataplane ${CMAKE_SOURCE_DIR} ${CMAKE_BINARY_DIR})
# What the workers share with the FPGA elements, which is linted with those.
target_include_directories(data_plane SYSTEM PUBLIC sdk/elements)
target_compile_definitions(data_plane PUBLIC ALLOW_EXPERIMENTAL_API)
target_compile_options(data_plane PRIVATE -Wall -Wextra -Wshadow -Wconversion -Wno-sign-conversion)
# gcc takes the joined files for headers, and then objects to their coroutines' lambdas.
target_compile_options(data_plane PRIVATE $<$<CXX_COMPILER_ID:GNU>:-Wno-subobject-linkage>)
target_link_libraries(data_plane PUBLIC PkgConfig::DPDK messages OpenSSL::SSL
                      ${HYPERSCAN} ${PCRE2} ${XDP} ${CARES} ZLIB::ZLIB ${CMAKE_DL_LIBS})

nanobind_add_module(_native NOSTRIP dataplane/switch/bindings.cpp)
target_link_libraries(_native PRIVATE data_plane)

# Modules of their own, so that reading a chain file does not load DPDK.
nanobind_add_module(_pcre bindings/pcre.cpp)
target_link_libraries(_pcre PRIVATE ${PCRE2})
nanobind_add_module(_libbpf bindings/libbpf.cpp)
target_link_libraries(_libbpf PRIVATE ${BPF})

if(SANITIZE)
  find_package(GTest REQUIRED)
  file(GLOB TEST_SOURCES CONFIGURE_DEPENDS ${CMAKE_SOURCE_DIR}/../tests/native/*.cpp)
  add_executable(native_tests ${TEST_SOURCES})
  target_link_libraries(native_tests PRIVATE data_plane GTest::gtest_main)
else()
  if(SKBUILD)
    # A wheel's build leaves the checkout's own build alone.
    set(OUTPUT ${CMAKE_BINARY_DIR})
    install(TARGETS _native DESTINATION p4chain_agent)
    install(TARGETS _pcre DESTINATION p4chain/functions)
    install(DIRECTORY ${OUTPUT}/p4chain_codegen ${OUTPUT}/p4chain_xdp DESTINATION .)
    set(PYTHON_MESSAGES ${OUTPUT}/python)
    file(MAKE_DIRECTORY ${PYTHON_MESSAGES})
    install(DIRECTORY ${PYTHON_MESSAGES}/ DESTINATION .)
  else()
    set(OUTPUT ${CMAKE_SOURCE_DIR})
    set(PYTHON_MESSAGES ${PROTO_ROOT})
    set_target_properties(_pcre PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${CONTROLLER}/functions)
  endif()
  list(TRANSFORM PROTOS REPLACE "(.*).proto$" "${PYTHON_MESSAGES}/\\1_pb2.py" OUTPUT_VARIABLE MODULES)
  add_custom_command(
    OUTPUT ${MODULES}
    COMMAND ${PROTOC} -I${PROTO_ROOT} --python_out=${PYTHON_MESSAGES} --pyi_out=${PYTHON_MESSAGES}
            ${PROTO_PATHS}
    DEPENDS ${PROTO_PATHS})
  add_custom_target(modules ALL DEPENDS ${MODULES})
  set(XDP_OBJECTS ${OUTPUT}/p4chain_xdp/programs)
  file(MAKE_DIRECTORY ${XDP_OBJECTS})
  set_target_properties(_native PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${OUTPUT}/p4chain_agent)
  set_target_properties(_libbpf PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${OUTPUT}/p4chain_xdp)
  set(SPECS ${P4}/compiled/chain.spec ${P4}/compiled/switch.spec ${P4}/compiled/router.spec
      ${P4}/compiled/fabric.spec)
  file(GLOB TRANSLATOR CONFIGURE_DEPENDS ${CODEGEN}/*.py sdk/program_abi.hpp)
  add_custom_command(
    OUTPUT program.stamp
    COMMAND ${RUN_MODULE} p4chain_codegen.translate ${OUTPUT}/p4chain_codegen/programs ${SPECS}
    COMMAND ${CMAKE_COMMAND} -E touch program.stamp
    DEPENDS ${SPECS} ${TRANSLATOR}
    COMMENT "Translating the pipeline")
  # Without clang there is no XDP, and Linux interfaces take packet sockets.
  find_program(CLANG NAMES clang clang-19 clang-16 clang-14)
  if(CLANG)
    file(GLOB XDP_SOURCES CONFIGURE_DEPENDS bpf/*.bpf.c)
    file(GLOB XDP_HEADERS CONFIGURE_DEPENDS bpf/*.h)
  endif()
  foreach(source IN LISTS XDP_SOURCES)
    cmake_path(GET source STEM name)
    set(compile ${CLANG} -target bpf -mcpu=v3 -O2 -g -Wall -ffile-prefix-map=${CMAKE_SOURCE_DIR}=.
        -I/usr/include/${CMAKE_LIBRARY_ARCHITECTURE} -c ${source})
    add_custom_command(
      OUTPUT ${XDP_OBJECTS}/${name}.o ${XDP_OBJECTS}/${name}_tags.o
      COMMAND ${compile} -o ${XDP_OBJECTS}/${name}.o
      COMMAND ${compile} -DSEES_HIDDEN_TAGS -o ${XDP_OBJECTS}/${name}_tags.o
      DEPENDS ${source} ${XDP_HEADERS})
    list(APPEND XDP_PROGRAMS ${XDP_OBJECTS}/${name}.o)
  endforeach()
  add_custom_target(program ALL DEPENDS program.stamp ${XDP_PROGRAMS})
endif()
