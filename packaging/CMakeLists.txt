# The installed files. The programs find their helpers and libraries relative to their own folder, so
# the tree can be moved. Our libibverbs.so.1 goes into lib/fairverbs, which is not on the loader's
# search path, so that only tenants load it.
install(TARGETS fairverbs fairverbs-bench fairverbs-cni fairverbs-relay fairverbs-tools fairverbsd RUNTIME DESTINATION bin)
install(DIRECTORY ${CMAKE_BINARY_DIR}/lib/fairverbs DESTINATION lib)

foreach(page fairverbs.1 fairverbsd.8 fairverbs.conf.5)
    string(REGEX MATCH "[0-9]$" section ${page})
    add_custom_command(OUTPUT ${page}
        COMMAND ${PROJECT_SOURCE_DIR}/scripts/make-manual ${CMAKE_BINARY_DIR}/bin
                ${CMAKE_CURRENT_SOURCE_DIR}/${page}.in ${page}
        DEPENDS fairverbs fairverbsd ${page}.in ${PROJECT_SOURCE_DIR}/scripts/make-manual)
    list(APPEND pages ${page})
    install(FILES ${CMAKE_CURRENT_BINARY_DIR}/${page} DESTINATION share/man/man${section})
endforeach()
add_custom_target(manual ALL DEPENDS ${pages})

install(FILES completion.bash DESTINATION share/bash-completion/completions RENAME fairverbs)
install(FILES completion.bash DESTINATION share/bash-completion/completions RENAME fairverbsd)
install(FILES alerts.yml dashboard.json fairverbs.conf DESTINATION share/fairverbs)
install(FILES sysusers.conf DESTINATION lib/sysusers.d RENAME fairverbs.conf)
install(FILES ../README.md ../CHANGELOG.md ../CONTRIBUTING.md DESTINATION share/doc/fairverbs)
install(DIRECTORY ../docs ../examples DESTINATION share/doc/fairverbs)

# A unit contains a program's path, which is known only at install time.
foreach(unit fairverbsd.service fairverbs-swap.service)
    install(CODE "configure_file(\"${CMAKE_CURRENT_SOURCE_DIR}/${unit}.in\"
        \"\$ENV{DESTDIR}\${CMAKE_INSTALL_PREFIX}/lib/systemd/system/${unit}\" @ONLY)")
endforeach()
