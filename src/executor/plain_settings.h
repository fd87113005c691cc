/*
 * plain_settings.h
 *	  Changes those settings of a plain worker that would disturb a stage.
 */
#ifndef JOIN_OPT_EXECUTOR_PLAIN_SETTINGS_H
#define JOIN_OPT_EXECUTOR_PLAIN_SETTINGS_H

#include "executor/plain.h"
#include "remote/control.h"

/* An expression for the worker's own settings, which plain_settings_note() reads. */
extern char *plain_settings_question(void);
extern void plain_settings_note(PlainStage *stage, char *answer);

/* Changes the settings that would disturb the statement, or changes them back. */
extern void plain_settings_choose(PlainStage *stage, const Statement *statement);
extern void plain_settings_switch(List *stages, bool back);

#endif
