#include "engine/train/checkpoint/state_file.h"

#include <optional>

#include "engine/hf/safetensors.h"

namespace berth {

void read_state_file(const fs::path& file, Trainer& trainer, StatePart part) {
  std::optional<SafetensorsReader> reader;
  if (trainer.groups().all.rank() == 0) reader.emplace(file);
  import_state(trainer, part, [&](const std::string& name, int64_t first, auto piece) {
    reader->read(reader->entries().at(name), first, piece);
  });
}

}  // namespace berth
