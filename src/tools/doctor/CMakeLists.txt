add_library(doctor_command STATIC
    check_host.c check_port.c check_roles.c check_rules.c check_tunnels.c diagnosis.c doctor.c)
target_link_libraries(doctor_command PUBLIC inspect adapter)
