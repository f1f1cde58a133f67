// Preloaded into berth by test_disks.py, to stand in for file systems that lack a feature, and to kill
// the command at a chosen point while it publishes.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/types.h>

#define REAL(name) ((__typeof__(&name))dlsym(RTLD_NEXT, #name))

static int lacks(const char* feature, int error) {
  const char* lacking = getenv("LACKING");
  if (lacking == NULL || strstr(lacking, feature) == NULL) return 0;
  errno = error;
  return 1;
}

int flock(int file, int operation) {
  return lacks("flock", ENOSYS) ? -1 : REAL(flock)(file, operation);
}

int fallocate(int file, int mode, off_t offset, off_t bytes) {
  return lacks("fallocate", EOPNOTSUPP) ? -1 : REAL(fallocate)(file, mode, offset, bytes);
}

static int publishes = 0;

static void count_change(void) {
  static int changes = 0;
  const char* fatal = getenv("KILL_AT_CHANGE");
  if (publishes && fatal != NULL && changes++ == atoi(fatal)) raise(SIGKILL);
}

int link(const char* from, const char* to) {
  if (strstr(from, "/result/") != NULL) publishes = 1;
  count_change();
  return lacks("link", EPERM) ? -1 : REAL(link)(from, to);
}

int rename(const char* from, const char* to) {
  count_change();
  return REAL(rename)(from, to);
}

int remove(const char* path) {
  count_change();
  return REAL(remove)(path);
}

int unlinkat(int folder, const char* path, int flags) {
  count_change();
  return REAL(unlinkat)(folder, path, flags);
}
