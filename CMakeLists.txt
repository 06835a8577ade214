cmake_minimum_required(VERSION 3.22)
project(fairverbs VERSION 0.2.0 LANGUAGES C)

option(BUILD_TESTING "Build the tests, which need cmocka" ON)
option(FAIRVERBS_SANITIZE "Build with AddressSanitizer and UndefinedBehaviorSanitizer" OFF)
option(FAIRVERBS_SANITIZE_THREADS "Build with ThreadSanitizer" OFF)
option(FAIRVERBS_FUZZ "Build the fuzz targets, which need clang" OFF)
option(CMAKE_INTERPROCEDURAL_OPTIMIZATION "Optimize across files, as the data path needs" ON)

if(NOT CMAKE_BUILD_TYPE)
    set(CMAKE_BUILD_TYPE RelWithDebInfo)
endif()
set(CMAKE_C_STANDARD 17)
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}/bin)

add_compile_definitions(_GNU_SOURCE FAIRVERBS_VERSION="${PROJECT_VERSION}")
add_compile_options(-Wall -Wextra -Werror -Wshadow -Wvla -Wformat=2 -Wmissing-prototypes
                    -Wstrict-prototypes -fstack-protector-strong)
include_directories(include src .)
if(CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64)
    add_compile_options(-mprfchw) # Prefetch for writing; a no-op on CPUs that lack it.
endif()

if(FAIRVERBS_SANITIZE)
    add_compile_options(-fsanitize=address,undefined -fno-sanitize-recover=all
                        -fno-omit-frame-pointer)
    add_link_options(-fsanitize=address,undefined)
endif()

# It does not model fences. Ours order memory that is shared with another process, which it cannot see.
if(FAIRVERBS_SANITIZE_THREADS)
    add_compile_options(-fsanitize=thread -Wno-tsan)
    add_link_options(-fsanitize=thread)
endif()

if(FAIRVERBS_FUZZ)
    add_compile_options(-fsanitize=fuzzer-no-link)
endif()

find_package(Threads REQUIRED)
find_package(PkgConfig REQUIRED)
pkg_check_modules(IBVERBS REQUIRED IMPORTED_TARGET libibverbs)
pkg_check_modules(RDMACM REQUIRED IMPORTED_TARGET librdmacm)
pkg_check_modules(CRYPTO REQUIRED IMPORTED_TARGET libcrypto>=3)
pkg_check_modules(CURL REQUIRED IMPORTED_TARGET libcurl)
pkg_check_modules(JANSSON REQUIRED IMPORTED_TARGET jansson)
pkg_check_modules(ISAL REQUIRED IMPORTED_TARGET libisal)
pkg_check_modules(INIH REQUIRED IMPORTED_TARGET inih)
pkg_check_modules(PCAP REQUIRED IMPORTED_TARGET libpcap)
pkg_check_modules(MICROHTTPD REQUIRED IMPORTED_TARGET libmicrohttpd)
pkg_check_modules(MNL REQUIRED IMPORTED_TARGET libmnl)
pkg_check_modules(NBDKIT REQUIRED nbdkit)
pkg_check_modules(NCURSES REQUIRED IMPORTED_TARGET ncursesw)
pkg_check_modules(SYSTEMD REQUIRED IMPORTED_TARGET libsystemd)

add_subdirectory(src)
add_subdirectory(bench)
add_subdirectory(packaging)

# The benchmarks and the tests both run stock programs with a second thread, and as in a container.
add_library(idle-thread MODULE tests/system/idle_thread.c)
add_executable(container-seccomp tests/system/container_seccomp.c)
set_target_properties(idle-thread container-seccomp PROPERTIES PREFIX ""
    LIBRARY_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}/tests RUNTIME_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}/tests)
target_compile_options(idle-thread PRIVATE -fno-sanitize=all)

if(BUILD_TESTING)
    pkg_check_modules(CMOCKA REQUIRED IMPORTED_TARGET cmocka)
    enable_testing()
    add_subdirectory(tests)
endif()
