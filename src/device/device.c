// What all kinds of device share: failures that cross threads, and the starting of threads.
#include "device/device.h"

#include "base/memory.h"

#include <pthread.h>
#include <signal.h>

void outcome_record(struct outcome *outcome, tg_status status)
{
    tg_status expected = TG_OK;
    if (status != TG_OK && atomic_compare_exchange_strong(&outcome->status, &expected, status))
        outcome->message = memory_copy_string(tg_error());
}

tg_status outcome_status(const struct outcome *outcome)
{
    tg_status status = outcome->status;
    if (status != TG_OK)
        status_set("%s", outcome->message ? outcome->message
                                          : "an op failed, and no memory was left for its message");
    return status;
}

tg_status thread_start(void *(*function)(void *), void *argument)
{
    sigset_t all;
    sigset_t before;
    pthread_t thread;
    sigfillset(&all);
    sigdelset(&all, SIGSEGV); // a debugger's or a sanitizer's handler must still see a crash
    sigdelset(&all, SIGBUS);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    bool failed = fault_point() || pthread_create(&thread, NULL, function, argument) != 0;
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (failed)
        return FAIL(TG_OUT_OF_MEMORY, "cannot start a thread");
    pthread_detach(thread);
    return TG_OK;
}
