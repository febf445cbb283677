// Runs a grid on one CPU thread. The threads of a block run one after another on a fiber; a thread
// that has to wait keeps that fiber, and the next takes a fresh one. The blocks of a cluster take
// turns, each from one barrier of the cluster to the next.
#include "scheduler.h"

#include <signal.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <time.h>
#include <ucontext.h>
#include <unistd.h>

#include <csetjmp>
#include <cstddef>
#include <cstring>

#include "races.h"

namespace cuspec_cpu {

Position position;

namespace {

constexpr unsigned int most_threads = 1024;
constexpr unsigned int most_fibers = 4096, largest_cluster = 16;
constexpr unsigned int most_copies = 512;  // that a thread has in flight
constexpr unsigned int warp_size = 32;
constexpr int longest_block_seconds = 30;  // of processor time, where kernels are under test
constexpr size_t stack_bytes = 256 * 1024, most_shared_bytes = 16 << 20;
// The stacks, and then a copy of the shared memory of each block in a cluster.
constexpr size_t private_bytes = most_fibers * stack_bytes + largest_cluster * most_shared_bytes;

// Switching with _setjmp spares the two system calls of swapcontext.
struct Fiber {
  jmp_buf resume_point;
  bool exists;
  bool is_waiting;
  bool has_arrived;  // at the cluster's barrier
  unsigned int first_copy, copy_count, copy_groups;
};

// Disjoint parts of a warp may shuffle independently, each under its own mask.
struct Warp {
  unsigned int arrived, live;
  unsigned int masks[warp_size], sources[warp_size];
  unsigned long long values[warp_size], results[warp_size];
  unsigned int joined;
  void* operands[warp_size];
};

struct Block {
  unsigned int first_fiber, fiber_count, live_threads;
  Warp warps[most_threads / warp_size];
  char* shared;  // its shared memory, while it is another block's turn
};

struct NamedBarrier {
  unsigned int arrived, warps, round;
};

char* const stacks = static_cast<char*>(mmap(
    nullptr, private_bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1,
    0));
Fiber fibers[most_fibers];
Copy copies[most_fibers][most_copies];
Block blocks[largest_cluster];
Block* block;
char* shared_start;
size_t shared_bytes;  // 0 until the cluster reaches a barrier
NamedBarrier named_barriers[16];
jmp_buf scheduler_point;
sigjmp_buf abandon_point;
const char* error;
void (*run_thread)(void**);
void** arguments;

unsigned int current_fiber, current_thread, next_thread, thread_count, at_barrier;
unsigned int at_cluster_barrier;
unsigned long long barrier_round, cluster_round, progress;
volatile sig_atomic_t has_started_block;  // since the timer last went off
bool votes[2];  // one for each parity of round, so a fast thread cannot overwrite a slow one's

void switch_to_thread(unsigned int thread) {
  const Index size = position.block_size;
  current_thread = thread;
  if constexpr (races::are_watched) races::start_turn(thread);
  if (thread < size.x) {
    position.thread = {thread, 0, 0};
  } else {
    position.thread = {thread % size.x, thread / size.x % size.y, thread / size.x / size.y};
  }
}

void leave_fiber(bool is_waiting) {
  fibers[current_fiber].is_waiting = is_waiting;
  if (!_setjmp(fibers[current_fiber].resume_point)) _longjmp(scheduler_point, 1);
}

void wait() {
  const unsigned int thread = current_thread;
  if constexpr (races::are_watched) races::end_turn();
  leave_fiber(true);
  switch_to_thread(thread);
}

void fiber_main() {
  while (true) {
    while (next_thread < thread_count) {
      const unsigned int thread = next_thread++;
      switch_to_thread(thread);
      Fiber& fiber = fibers[current_fiber];
      fiber.has_arrived = fiber.first_copy = fiber.copy_count = fiber.copy_groups = 0;
      run_thread(arguments);
      if constexpr (races::are_watched) races::end_turn();
      block->warps[thread / warp_size].live &= ~(1u << thread % warp_size);
      --block->live_threads;
      ++progress;
    }
    leave_fiber(false);
  }
}

void enter_fiber(unsigned int index) {
  current_fiber = index;
  if (_setjmp(scheduler_point)) return;
  if (fibers[index].exists) _longjmp(fibers[index].resume_point, 1);

  if (stacks == MAP_FAILED) fault("no memory for the threads' stacks");
  static ucontext_t context;
  getcontext(&context);
  context.uc_stack.ss_sp = stacks + index * stack_bytes;
  // Staggered stack tops spread over the cache's sets.
  context.uc_stack.ss_size = stack_bytes - index % 64 * 256;
  makecontext(&context, fiber_main, 0);
  fibers[index].exists = true;
  setcontext(&context);
}

void start_block(unsigned int rank) {
  next_thread = at_barrier = 0;
  block->live_threads = thread_count;
  block->shared = stacks + most_fibers * stack_bytes + rank * most_shared_bytes;
  std::memset(named_barriers, 0, sizeof named_barriers);
  for (unsigned int first = 0; first < thread_count; first += warp_size) {
    Warp& warp = block->warps[first / warp_size];
    const unsigned int lanes = thread_count - first;
    warp.arrived = warp.joined = 0;
    warp.live = lanes >= warp_size ? ~0u : (1u << lanes) - 1;
  }
  block->first_fiber = rank * thread_count, block->fiber_count = 0;
  while (next_thread < thread_count) enter_fiber(block->first_fiber + block->fiber_count++);
}

// Until each of the block's threads has ended, or waits for the cluster.
void finish_turn() {
  // Reversing the order in every other round exposes code that depends on the order of threads.
  for (bool backwards = true; block->live_threads > at_cluster_barrier; backwards = !backwards) {
    const unsigned long long before = progress;
    for (unsigned int i = 0, count = block->fiber_count; i < count; ++i) {
      const unsigned int index = block->first_fiber + (backwards ? count - 1 - i : i);
      if (fibers[index].is_waiting) enter_fiber(index);
    }
    if (progress == before) fault("deadlock: threads wait at different barriers");
  }
}

void run_cluster(Index cluster) {
  if constexpr (races::are_watched) races::start_block();
  has_started_block = true;
  const unsigned int size = position.cluster_size;
  for (unsigned int rank = 0; rank < size; ++rank) blocks[rank].live_threads = 0;
  shared_bytes = 0;
  for (unsigned int round = 0, waiting = 1; waiting; ++round, ++cluster_round) {
    waiting = 0;
    for (unsigned int turn = 0; turn < size; ++turn) {
      const unsigned int rank = round % 2 ? size - 1 - turn : turn;
      block = blocks + rank;
      position.block = {cluster.x * size + rank, cluster.y, cluster.z};
      at_cluster_barrier = 0;
      if (round == 0) {
        start_block(rank);
      } else if (block->live_threads) {
        std::memcpy(shared_start, block->shared, shared_bytes);
      }
      finish_turn();
      if (block->live_threads) std::memcpy(block->shared, shared_start, shared_bytes);
      waiting += block->live_threads;
      if constexpr (races::are_watched) races::pass_block_barrier();
    }
  }
}

bool complete_exchange(Warp& warp, unsigned int mask, bool is_barrier) {
  const unsigned int members = mask & warp.live;
  if (members & ~warp.arrived) return false;
  for (unsigned int lane = 0; lane < warp_size; ++lane) {
    if (members >> lane & 1 && warp.masks[lane] != mask) return false;
  }
  for (unsigned int lane = 0; lane < warp_size; ++lane) {
    if (members >> lane & 1) warp.results[lane] = warp.values[warp.sources[lane]];
  }
  warp.arrived &= ~members;
  if constexpr (races::are_watched) races::pass_lanes(mask, is_barrier);
  ++progress;
  return true;
}

void on_signal(int signal) {
  if (signal == SIGFPE) fault("integer division fault");
  if (signal != SIGVTALRM) fault("illegal memory access");
  if (!has_started_block) fault("a block does not end: it loops, or waits for a later block");
  has_started_block = false;
}

// Sends SIGVTALRM to this thread at intervals, for as long as it lives.
class Watchdog {
 public:
  Watchdog() {
    sigevent event = {};
    event.sigev_notify = SIGEV_THREAD_ID;
    event.sigev_signo = SIGVTALRM;
    event._sigev_un._tid = syscall(SYS_gettid);
    exists = races::are_watched && !timer_create(CLOCK_THREAD_CPUTIME_ID, &event, &timer);
    const itimerspec intervals = {{longest_block_seconds, 0}, {longest_block_seconds, 0}};
    if (exists) timer_settime(timer, 0, &intervals, nullptr);
  }
  ~Watchdog() {
    if (exists) timer_delete(timer);
  }

 private:
  timer_t timer;
  bool exists;
};

}  // namespace

void fault(const char* message) {
  error = message;
  siglongjmp(abandon_point, 1);
}

bool sync_block(bool vote) {
  const unsigned long long round = barrier_round;
  votes[round % 2] = vote || (at_barrier > 0 && votes[round % 2]);
  ++at_barrier;
  ++progress;
  while (barrier_round == round && at_barrier < block->live_threads) wait();
  if (barrier_round == round) {
    if constexpr (races::are_watched) races::pass_block_barrier();
    ++barrier_round;
    at_barrier = 0;
  }
  return votes[round % 2];
}

void sync_named(unsigned int id, unsigned int count) {
  if (id >= 16 || count % warp_size) fault("bar.sync needs an id below 16, and whole warps");
  NamedBarrier& barrier = named_barriers[id];
  const unsigned int round = barrier.round;
  barrier.warps |= 1u << current_thread / warp_size;
  ++progress;
  if (++barrier.arrived == count) {
    if constexpr (races::are_watched) races::pass_warps(barrier.warps);
    barrier = {0, 0, round + 1};
  }
  while (barrier.round == round) wait();
}

unsigned long long exchange(
    unsigned int mask, unsigned long long value, unsigned int source_lane, bool is_barrier) {
  Warp& warp = block->warps[current_thread / warp_size];
  const unsigned int lane = current_thread % warp_size;
  warp.masks[lane] = mask;
  warp.sources[lane] = source_lane % warp_size;
  warp.values[lane] = value;
  warp.arrived |= 1u << lane;
  ++progress;
  while (warp.arrived >> lane & 1) {
    if (!complete_exchange(warp, mask, is_barrier)) wait();
  }
  return warp.results[lane];
}

void* const* join_warp(void* operands) {
  Warp& warp = block->warps[current_thread / warp_size];
  if (warp.live != ~0u) fault("an instruction of a whole warp lacks some lanes");
  warp.operands[current_thread % warp_size] = operands;
  return ++warp.joined % warp_size ? nullptr : warp.operands;
}

void arrive_in_cluster() {
  if (fibers[current_fiber].has_arrived) fault("a thread arrives twice at its cluster's barrier");
  fibers[current_fiber].has_arrived = true;
}

void await_cluster(char* shared, char* shared_end) {
  if (!fibers[current_fiber].has_arrived) fault("deadlock: a thread waits without arriving");
  fibers[current_fiber].has_arrived = false;
  shared_start = shared, shared_bytes = shared_end - shared;
  if (shared_bytes > most_shared_bytes) fault("the file has too much shared memory for clusters");
  ++at_cluster_barrier;
  ++progress;
  for (const unsigned long long round = cluster_round; cluster_round == round;) wait();
  ++progress;
}

unsigned long long address_in_block(unsigned long long address, unsigned int rank) {
  if (blocks + rank == block) return address;
  if (rank >= position.cluster_size || !blocks[rank].live_threads) {
    fault("mapa names a block that is outside the cluster, or may not be running");
  }
  const size_t offset = address - reinterpret_cast<size_t>(shared_start);
  if (offset >= shared_bytes) fault("mapa needs an address in shared memory");
  return reinterpret_cast<size_t>(blocks[rank].shared + offset);
}

void queue_copy(Copy copy) {
  Fiber& fiber = fibers[current_fiber];
  if (fiber.copy_count == most_copies) fault("a thread never waits for its cp.async");
  if (!fiber.copy_count) fiber.first_copy = 0;
  copies[current_fiber][(fiber.first_copy + fiber.copy_count++) % most_copies] = copy;
  fiber.copy_groups += !copy.size;
}

Copy take_copy(unsigned int pending_groups) {
  for (Fiber& fiber = fibers[current_fiber]; fiber.copy_groups > pending_groups;) {
    const Copy copy = copies[current_fiber][fiber.first_copy++ % most_copies];
    --fiber.copy_count;
    if (copy.size) return copy;
    --fiber.copy_groups;
  }
  return {};
}

}  // namespace cuspec_cpu

// -fsanitize=alignment calls this where a GPU would fault.
extern "C" void __ubsan_handle_type_mismatch_v1_abort(void*, void*) {
  cuspec_cpu::fault("misaligned address");
}

// Returns what went wrong, or null. The shape is the grid's x, y, z, the block's, and then the
// size of a cluster. The grid counts clusters, which may be made smaller, as on a GPU.
extern "C" const char* cuspec_launch(
    void (*thread)(void**), const unsigned int* shape, void** args) {
  using namespace cuspec_cpu;
  run_thread = thread;
  arguments = args;
  error = nullptr;
  position.grid_size = {shape[0], shape[1], shape[2]};
  position.block_size = {shape[3], shape[4], shape[5]};
  thread_count = shape[3] * shape[4] * shape[5];
  if (thread_count == 0 || thread_count > most_threads || !shape[0] || !shape[1] || !shape[2]) {
    return "invalid launch shape";
  }
  position.cluster_size = shape[6];
  while (position.cluster_size > largest_cluster ||
         position.cluster_size * thread_count > most_fibers) {
    position.cluster_size /= 2;
  }
  position.grid_size.x *= position.cluster_size;

  constexpr int signals[] = {SIGSEGV, SIGBUS, SIGFPE, SIGVTALRM};
  static struct sigaction previous[4];
  struct sigaction action = {};
  action.sa_handler = on_signal;
  for (int i = 0; i < 4; ++i) sigaction(signals[i], &action, &previous[i]);

  if constexpr (races::are_watched) {
    races::start_launch(reinterpret_cast<void*>(thread), stacks, private_bytes);
  }
  if (const Watchdog watchdog; !sigsetjmp(abandon_point, 1)) {
    for (unsigned int z = 0; z < shape[2]; ++z) {
      for (unsigned int y = 0; y < shape[1]; ++y) {
        for (unsigned int x = 0; x < shape[0]; ++x) run_cluster({x, y, z});
      }
    }
  } else {
    std::memset(fibers, 0, sizeof fibers);  // the fibers stopped in the middle of a kernel
  }
  if constexpr (races::are_watched) races::end_launch();
  for (int i = 0; i < 4; ++i) sigaction(signals[i], &previous[i], nullptr);
  return error;
}
