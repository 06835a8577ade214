add_library(inspect STATIC
    qp_owners.c reading.c
    # top
    screen.c survey.c survey_output.c
    # counters
    analysis.c analysis_real.c analysis_software.c counter_sheet.c
    # doctor
    checkup.c checkup_host.c checkup_port.c checkup_rules.c checkup_tunnels.c)
target_link_libraries(inspect PUBLIC tools_common adapter PRIVATE PkgConfig::MNL PkgConfig::NCURSES)
