// Keeps the loader's lock while the program's `while_loading` runs.

extern "C" void while_loading();

[[gnu::constructor]] void load() { while_loading(); }
