# The RPC and RMA libraries: their cores on virtual time, and the shared libraries on a device.
foreach(library rpc rma)
    add_library(${library}_world STATIC ${library}_world.c)
    target_include_directories(${library}_world PUBLIC ..)
    target_link_libraries(${library}_world PUBLIC fabric)
endforeach()
add_fuzz_target(rpc 3000 rpc_world)
add_fuzz_target(store 20000 base)
add_fuzz_target(rma 600 rma_world)

function(add_core_tests library)
    foreach(name IN LISTS ARGN)
        add_executable(${name}_test ${name}_test.c)
        target_link_libraries(${name}_test PRIVATE ${library} PkgConfig::CMOCKA)
        add_labelled_test(services.${name} LABELS quick COMMAND ${name}_test)
    endforeach()
endfunction()

add_core_tests(rpc_world pool rpc_core)
add_core_tests(rma_world rma_core rma_security aes)

# The same tests on OpenSSL, whichever library the build has chosen. The linker takes the test's own
# definitions before those in libcipher.a.
foreach(name rma_security aes)
    target_link_libraries(${name}_test PRIVATE PkgConfig::CRYPTO)
    add_executable(${name}_openssl_test ${name}_test.c ${PROJECT_SOURCE_DIR}/src/cipher/aes_openssl.c)
    target_link_libraries(${name}_openssl_test PRIVATE rma_world PkgConfig::CRYPTO PkgConfig::CMOCKA)
    add_labelled_test(services.${name}_openssl LABELS quick COMMAND ${name}_openssl_test)
endforeach()

add_executable(services-rpc rpc_local.c)
add_executable(services-rpc-peer rpc_peer.c)
foreach(program services-rpc services-rpc-peer)
    target_include_directories(${program} PRIVATE ..)
    target_link_libraries(${program} PRIVATE fairverbs-rpc PkgConfig::CMOCKA Threads::Threads)
endforeach()

add_executable(services-rma rma_peer.c)
target_include_directories(services-rma PRIVATE ..)
target_link_libraries(services-rma PRIVATE fairverbs-rma)

add_script_tests(services replicated-store rpc rma across)

# This target gets the examples checked by the compiler and by clang-tidy. system/install.sh builds
# and runs them as a user would.
file(GLOB examples CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/examples/*.c)
add_library(examples OBJECT ${examples})

add_executable(routes_test routes_test.c)
target_include_directories(routes_test PRIVATE ..)
target_link_libraries(routes_test PRIVATE datagram PkgConfig::CMOCKA)
add_labelled_test(services.routes LABELS quick COMMAND routes_test)
