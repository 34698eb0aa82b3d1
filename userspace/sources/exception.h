/* What `profile` needs to know of the source of exceptions. */
#pragma once

/* The method that each throw calls before its event is sent, from .NET 9 on. The request has moved on by the time that
 * the event is read, so a breakpoint there samples it. */
#define THROWS_DISPATCHER "^System\\.Runtime\\.EH\\.DispatchEx$"
