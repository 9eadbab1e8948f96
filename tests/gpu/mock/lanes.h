// What a compiled kernel and the library that runs it know of each other.
#pragma once

struct dim3 {
    unsigned x, y, z;
};

// The GPU thread that is running, and the points at which it lets others run.
struct Lane {
    dim3 thread, block, block_size, grid_size;
    void* dynamic_shared;
    void (*barrier)();
    unsigned long long (*shuffle)(unsigned long long value, int source_lane);
    void (*spin)();
};

struct Entry {
    void (*run)(const Lane* lane, const void* words);
    // Every parameter is a whole number of words.
    int parameters, words[2];
    // The kernel's statics, which are its shared memory.
    char *shared, *shared_end;
};
