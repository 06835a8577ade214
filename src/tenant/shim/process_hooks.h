#pragma once

/*
 * Installs the fork handlers and the observer of the memory map, unless that has been done. It runs
 * as the library's constructor, but another library's constructor may use verbs before that.
 */
void process_hooks_install(void);
