find_library(SUBID_LIBRARY subid REQUIRED) # It has no pkg-config file.

add_library(identity STATIC cgroups.c container.c user.c)
target_link_libraries(identity PUBLIC config ipc ${SUBID_LIBRARY})
