/* A stand-in for libnvidia-ml.so.1, with the calls and structures of NVML's reference manual.
 * Each line of the file CARDS is a card: UUID MINOR MODE SAMPLE SAMPLE MIB MILLIWATTS PID.
 * MODE is `whole`, `mig`, `old` (no samples), `lost`, or for the whole driver `hang`, `crash`,
 * `unloaded`, or `stuck`, which hangs out of reach of its process group's kill.
 * It is a careless driver: nvmlShutdown does not close what nvmlInit has opened. */
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

enum { SUCCESS, NOT_SUPPORTED = 3, INSUFFICIENT_SIZE = 7, DRIVER_NOT_LOADED = 9, GPU_IS_LOST = 15 };
typedef unsigned long long u64;
typedef struct { char uuid[96], mode[16]; unsigned minor, samples[2], mib, milliwatts, pid; } Card;
typedef struct { u64 time; union { double real; unsigned whole; } value; } Sample;
typedef struct { unsigned version; u64 total, reserved, free, used; } Memory;
typedef struct { unsigned pid; u64 memory; unsigned gpu_instance, compute_instance; } Process;

static Card cards[16];
static unsigned count;

static int is(Card *card, const char *mode) { return !strcmp(card->mode, mode); }

int nvmlInitWithFlags(unsigned flags) {
  FILE *file = fopen(CARDS, "r");
  for (Card *c = cards; fscanf(file, "%s %u %s %u %u %u %u %u", c->uuid, &c->minor, c->mode,
       c->samples, c->samples + 1, &c->mib, &c->milliwatts, &c->pid) == 8; c++) count++;
  if (is(cards, "stuck")) setpgid(0, 0);
  fclose(fopen(CARDS ".asked", "w"));
  puts("a driver that talks");
  if (is(cards, "crash")) raise(SIGKILL);
  if (is(cards, "hang") || is(cards, "stuck")) sleep(120);
  return is(cards, "unloaded") ? DRIVER_NOT_LOADED : SUCCESS;
}
int nvmlShutdown(void) { return SUCCESS; }
int nvmlDeviceGetCount_v2(unsigned *number) { *number = count; return SUCCESS; }
int nvmlDeviceGetHandleByIndex_v2(unsigned index, Card **card) {
  *card = cards + index;
  return is(*card, "lost") ? GPU_IS_LOST : SUCCESS;
}
int nvmlDeviceGetUUID(Card *card, char *uuid, unsigned size) { strncpy(uuid, card->uuid, size); return SUCCESS; }
int nvmlDeviceGetMinorNumber(Card *card, unsigned *minor) { *minor = card->minor; return SUCCESS; }
int nvmlDeviceGetPowerUsage(Card *card, unsigned *power) { *power = card->milliwatts; return SUCCESS; }
int nvmlDeviceGetMigMode(Card *card, unsigned *current, unsigned *pending) {
  *current = *pending = is(card, "mig");
  return is(card, "old") ? NOT_SUPPORTED : SUCCESS;
}
int nvmlDeviceGetMemoryInfo_v2(Card *card, Memory *memory) {
  memory->reserved = 500ULL << 20;
  memory->used = (u64)card->mib << 20;
  return SUCCESS;
}
int nvmlDeviceGetSamples(Card *card, int kind, u64 since, int *type, unsigned *number, Sample *samples) {
  if (kind != 1 || !is(card, "whole")) return NOT_SUPPORTED;
  *type = 1;
  *number = samples ? 2 : 100;
  for (int n = 0; samples && n < 2; n++) samples[n].value.whole = card->samples[n];
  return SUCCESS;
}
int nvmlDeviceGetUtilizationRates(Card *card, unsigned *rates) {
  rates[0] = card->samples[1];
  return is(card, "mig") ? NOT_SUPPORTED : SUCCESS;
}
int nvmlDeviceGetComputeRunningProcesses_v3(Card *card, unsigned *number, Process *processes) {
  unsigned room = *number;
  *number = card->pid != 0;
  if (*number > room) return INSUFFICIENT_SIZE;
  if (*number) processes->pid = card->pid;
  return SUCCESS;
}
