// The run-time compiler, which is the host's own, and launches. A code object is the path of a library.
#include <dlfcn.h>
#include <unistd.h>

#include <atomic>
#include <cstring>
#include <fstream>
#include <sstream>

#include "mock.h"

struct Program {
    std::string source, log, code;
};

// Turns each `extern __shared__ T name[];` into a pointer.
static std::string with_dynamic_shared(std::string source) {
    const std::string keywords = "extern __shared__";
    for (size_t at; (at = source.find(keywords)) != source.npos;) {
        const size_t end = source.find("[]", at), name = source.rfind(' ', end);
        const std::string type = source.substr(at + keywords.size(), name - at - keywords.size());
        source.replace(end, 2, " = (" + type + "*)mock_lane->dynamic_shared").replace(at, name - at, type + "*");
    }
    return source;
}

// A line for each kernel, which makes it known to the library.
static std::string exports(const std::string& source) {
    std::string lines;
    for (size_t at = 0; (at = source.find("extern \"C\" __global__", at)) != source.npos;) {
        at = source.find('(', at);
        if (source.compare(at - 2, 2, "__") == 0) at = source.find('(', source.find(')', at));
        const size_t name = source.rfind(' ', at) + 1;
        lines += "\nMOCK_EXPORT(" + source.substr(name, at - name) + ")";
    }
    return lines;
}

API hiprtcCreateProgram(Program** program, const char* source, const char*, int, const char**, const char**) {
    *program = new Program{source, "", ""};
    return SUCCESS;
}

API hiprtcCompileProgram(Program* program, int count, const char** options) {
    constexpr int INVALID_OPTION = 5, COMPILATION = 6;
    const std::string target = (poses_as_cuda() ? "--gpu-architecture=" : "--offload-arch=") + std::string(machine().architecture);
    if (count < 1 || options[0] != target) return INVALID_OPTION;
    std::ostringstream text;
    text << "#define MOCK_CUDA " << poses_as_cuda() << "\n#define MOCK_WAVE " << machine().wave
         << "\n#include \"../device.h\"\n#line 1 \"kernel.cu\"\n"
         << with_dynamic_shared(program->source) << exports(program->source) << "\n";
    program->code = home() + "/kernels/" + std::to_string(std::hash<std::string>()(text.str())) + ".so";
    if (access(program->code.c_str(), R_OK) == 0) return SUCCESS;
    // Other threads and processes may be compiling the same text.
    static std::atomic<int> serial;
    const std::string own = program->code + "." + std::to_string(getpid()) + "." + std::to_string(serial++);
    std::ofstream(own + ".cpp") << text.str();
    const std::string command = "g++ -std=c++17 -O1 -w -pipe -shared -fPIC -fvisibility=hidden -fno-exceptions "
                                "-fno-threadsafe-statics "
                                "-fno-strict-aliasing -ffp-contract=off -nostdlib '" + own + ".cpp' -lm -lc -o '" + own + "' 2>&1";
    FILE* compiler = popen(command.c_str(), "r");
    for (int letter; (letter = fgetc(compiler)) != EOF;) program->log += letter;
    const bool compiled = pclose(compiler) == 0 && rename(own.c_str(), program->code.c_str()) == 0;
    unlink((own + ".cpp").c_str());
    return compiled ? int(SUCCESS) : COMPILATION;
}

API hiprtcGetProgramLogSize(Program* program, size_t* size) { return *size = program->log.size(), SUCCESS; }
API hiprtcGetProgramLog(Program* program, char* log) { return program->log.copy(log, -1), SUCCESS; }
API hiprtcGetCodeSize(Program* program, size_t* size) { return *size = program->code.size() + 1, SUCCESS; }
API hiprtcGetCode(Program* program, char* code) { return strcpy(code, program->code.c_str()), SUCCESS; }
API hiprtcDestroyProgram(Program** program) { return delete *program, SUCCESS; }

API hipModuleLoadData(void** module, const char* image) {
    LOCKED;
    count("modules");
    return (*module = dlopen(image, RTLD_NOW)) ? SUCCESS : INVALID_IMAGE;
}

API hipModuleUnload(void* module) {
    const int code = synchronize_device();
    count("unloaded_modules");
    return dlclose(module), code;
}

API hipModuleGetFunction(void** function, void* module, const char* name) {
    return (*function = dlsym(module, ("mock_" + std::string(name)).c_str())) ? SUCCESS : NOT_FOUND;
}

API hipModuleOccupancyMaxActiveBlocksPerMultiprocessor(int* blocks, const Entry*, int, size_t) { return *blocks = 1, SUCCESS; }

int launch(const Entry* entry, Shape shape, unsigned shared_bytes, Stream* stream, void** parameters) {
    LOCKED;
    const auto [grid, block, cooperative] = shape;
    const uint64_t threads = uint64_t(block.x) * block.y * block.z;
    if (!threads || threads > 1024 || !grid.x || !grid.y || !grid.z) return INVALID_VALUE;
    if (uint64_t(grid.x) * block.x >> 32 || grid.y > 65535 || grid.z > 65535) return INVALID_CONFIGURATION;
    if (shared_bytes > 64 << 10) return INVALID_VALUE;
    const char* allowed = getenv("MOCK_COOPERATIVE_BLOCKS");
    if (cooperative && (int)grid.x > (allowed ? atoi(allowed) : PROCESSORS)) return count("refused_launches"), COOPERATIVE_TOO_LARGE;
    std::vector<uint64_t> words;
    for (int parameter = 0; parameter < entry->parameters; ++parameter) {
        const uint64_t* first = (const uint64_t*)parameters[parameter];
        for (int word = 0; word < entry->words[parameter]; ++word) words.push_back(device_view(first[word]));
    }
    count(cooperative ? "cooperative_launches" : "launches");
    return enqueue(stream, [=] { run_grid(*entry, shape, words.data()); });
}

API hipModuleLaunchKernel(const Entry* entry, unsigned gx, unsigned gy, unsigned gz, unsigned bx, unsigned by, unsigned bz,
                          unsigned shared_bytes, Stream* stream, void** parameters, void**) {
    return launch(entry, {{gx, gy, gz}, {bx, by, bz}, false}, shared_bytes, stream, parameters);
}
