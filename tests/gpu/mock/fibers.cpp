// Runs a grid on one host thread, with a fiber for each GPU thread.
//
// A wavefront runs until it meets a barrier before the next one starts, and blocks take turns in a
// changing order, so that a missing barrier shows. Lanes run in step only at shuffles.
#include <sys/mman.h>
#include <ucontext.h>

#include <cstdio>
#include <cstring>

#include "mock.h"

constexpr size_t STACK_BYTES = 64 << 10;

enum class State { READY, AT_SHUFFLE, AT_BARRIER, SPINNING, DONE };

// The compiler's own jumps make no system call, unlike swapcontext.
struct Context {
    void* registers[5];
};

struct Fiber {
    Context context;
    State state;
    dim3 thread;
    int source_lane;
    uint64_t offered, received;
};

struct Block {
    dim3 index;
    std::vector<Fiber*> fibers;
    // Its shared memory while another block runs.
    std::vector<char> shared;
};

static Context scheduler;
static Fiber* running;
static auto& idle = *new std::vector<Fiber*>;
static const Entry* entry;
static const uint64_t* words;
static bool cooperative;
static Lane lane;
alignas(16) static char dynamic_shared[256 << 10];

__attribute__((noipa)) static void jump(Context& to) { __builtin_longjmp(to.registers, 1); }

__attribute__((noipa)) static void switch_to(Context& from, Context& to) {
    if (!__builtin_setjmp(from.registers)) jump(to);
}

static void pause_as(State state) {
    running->state = state;
    switch_to(running->context, scheduler);
}

static void fiber_main() {
    for (;;) {
        pause_as(State::DONE);
        entry->run(&lane, words);
    }
}

__attribute__((noipa)) static void add_idle_fiber() {
    static ucontext_t start;
    getcontext(&start);
    char* stack = (char*)mmap(nullptr, STACK_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    // Staggered tops keep the stacks from sharing a few cache sets.
    start.uc_stack = {stack, 0, STACK_BYTES - idle.size() % 64 * 320};
    makecontext(&start, fiber_main, 0);
    idle.push_back(running = new Fiber);
    if (!__builtin_setjmp(scheduler.registers)) setcontext(&start);
}

// Runs a wavefront until each lane is done or waits for the rest of the block or grid.
static void run_wave(Fiber* const* fibers, int lanes) {
    for (bool shuffled = true; shuffled;) {
        for (int index = 0; index < lanes; ++index) {
            running = fibers[index];
            if (running->state == State::AT_BARRIER || running->state == State::DONE) continue;
            lane.thread = running->thread;
            switch_to(scheduler, running->context);
        }
        shuffled = false;
        for (int index = 0; index < lanes; ++index) {
            Fiber* fiber = fibers[index];
            if (fiber->state != State::AT_SHUFFLE) continue;
            if (fiber->source_lane >= lanes || fibers[fiber->source_lane]->state != State::AT_SHUFFLE) {
                fputs("mock GPU: a shuffle reads a lane that is absent or elsewhere\n", stderr);
                abandon_work(LAUNCH_FAILURE);
            }
            fiber->received = fibers[fiber->source_lane]->offered;
            shuffled = true;
        }
    }
}

// Runs a block until it is done, which it returns, or waits for another.
static bool run_block(Block& block) {
    const int threads = block.fibers.size(), wave = machine().wave;
    lane.block = block.index;
    std::copy(block.shared.begin(), block.shared.end(), entry->shared);
    for (;;) {
        for (int first = 0; first < threads; first += wave) run_wave(&block.fibers[first], std::min(wave, threads - first));
        bool done = true;
        for (const Fiber* fiber : block.fibers) {
            done &= fiber->state == State::DONE;
            if (fiber->state == State::SPINNING) return block.shared.assign(entry->shared, entry->shared_end), false;
        }
        if (done) return idle.insert(idle.end(), block.fibers.begin(), block.fibers.end()), true;
        for (Fiber* fiber : block.fibers) {
            if (fiber->state == State::AT_BARRIER) fiber->state = State::READY;
        }
    }
}

static dim3 position(uint64_t index, dim3 size) {
    return {unsigned(index % size.x), unsigned(index / size.x % size.y), unsigned(index / size.x / size.y)};
}

static Block start_block(uint64_t index) {
    const unsigned threads = lane.block_size.x * lane.block_size.y * lane.block_size.z;
    while (idle.size() < threads) add_idle_fiber();
    Block block = {position(index, lane.grid_size), {idle.end() - threads, idle.end()}, {}};
    idle.resize(idle.size() - threads);
    block.shared.assign(entry->shared_end - entry->shared, -1);
    for (unsigned thread = 0; thread < threads; ++thread) {
        block.fibers[thread]->state = State::READY;
        block.fibers[thread]->thread = position(thread, lane.block_size);
    }
    return block;
}

void run_grid(const Entry& kernel, Shape shape, const uint64_t* parameters) {
    entry = &kernel, words = parameters, cooperative = shape.cooperative;
    lane.grid_size = shape.grid, lane.block_size = shape.block, lane.dynamic_shared = dynamic_shared;
    lane.barrier = [] { pause_as(State::AT_BARRIER); };
    lane.spin = [] { cooperative ? pause_as(State::SPINNING) : void(); };
    lane.shuffle = [](unsigned long long value, int source_lane) -> unsigned long long {
        running->offered = value, running->source_lane = source_lane;
        pause_as(State::AT_SHUFFLE);
        return running->received;
    };
    static uint64_t launches;
    const uint64_t blocks = uint64_t(shape.grid.x) * shape.grid.y * shape.grid.z, first = ++launches;
    std::vector<Block> waiting;
    for (uint64_t turn = 0; turn < blocks; ++turn) {
        Block block = start_block((first + turn) % blocks);
        if (!run_block(block)) waiting.push_back(std::move(block));
    }
    while (!waiting.empty()) std::erase_if(waiting, run_block);
}
