#include "engine/job/foreign_keys.h"

#include <fmt/core.h>

#include <algorithm>
#include <cctype>
#include <numeric>
#include <vector>

#include "engine/job/keys.h"

namespace berth {
namespace {

struct Advice {
  std::string_view names;  // With a space between each two.
  std::string_view text;
};

constexpr Advice kAdvice[] = {
    // The model and the data.
    {"config_name config_overrides tokenizer_name model_type",
     "put the config.json and the tokenizer that you want in a folder, and give that as `model`"},
    {"use_fast_tokenizer use_slow_tokenizer",
     "remove it: the model's own tokenizer is used, and gives the fast tokenizer's ids"},
    {"cache_dir", "set the environment variable HF_HUB_CACHE"},
    {"token use_auth_token hub_token", "set the environment variable HF_TOKEN"},
    {"trust_remote_code", "remove it: berth runs no code that comes with a model"},
    {"ignore_mismatched_sizes",
     "write `head: new`, or remove it to keep a head that suits the labels"},
    {"num_labels", "remove it: the classes come from the data, or from `labels`"},
    {"task_name", "write `dataset_name: nyu-mll/glue`, and the task as `dataset_config_name`"},
    {"data_files train_files", "use `train_file`, which takes a list, a glob or a folder"},
    {"stratify_by_column", "write `stratify: true`, which goes by the label"},
    {"pos_weight", "use `class_weights`"},
    {"do_regression", "write `task: regression`"},
    {"mlm", "write `task: masked-lm`"},
    {"text_column_names", "write `text_columns: [first, second]`"},
    {"text_column_delimiter", "join the columns in the file, or name a pair in `text_columns`"},
    {"label_names remove_unused_columns",
     "remove it: only `text_columns` and `label_column`, or `label_columns`, are read"},
    {"remove_columns", "use `ignore_columns`"},
    {"validation_split_percentage", "write a share, as in `validation_split: 0.05`"},
    {"max_train_samples max_eval_samples", "shorten the file, or end sooner with `max_steps`"},
    {"shuffle_train_dataset", "use `shuffle`"},
    {"shuffle_seed",
     "use `seed`, which decides the order of rows; `data_seed` picks those held out"},
    {"keep_linebreaks", "remove it: `causal-lm` keeps line breaks, unless `line_by_line`"},
    {"label_all_tokens", "remove it: only the first token of each word is tagged"},
    {"pad_to_max_length group_by_length length_column_name", "remove it: rows are never padded"},
    {"train_sampling_strategy",
     "for sequential, write `shuffle: false`; otherwise remove it, since rows are never padded"},
    {"dataloader_in_order dataloader_multiprocessing_context dataloader_num_workers "
     "dataloader_persistent_workers dataloader_pin_memory dataloader_prefetch_factor "
     "overwrite_cache preprocessing_num_workers streaming",
     "remove it: the data is tokenised once for each job, and read from the disk as needed"},
    {"dataloader_drop_last", "remove it: an epoch's last batch is trained on even if it is short"},

    // Training.
    {"do_train do_eval", "remove it: `berth train` trains, and evaluates on any validation rows"},
    {"do_predict test_file test_split_name max_predict_samples",
     "run `berth predict MODEL FILE` on the result"},
    {"epochs num_epochs", "use `num_train_epochs`"},
    {"lr", "use `learning_rate`"},
    {"max_train_steps", "use `max_steps`"},
    {"num_warmup_steps", "use `warmup_steps`"},
    {"per_gpu_train_batch_size train_batch_size", "use `batch_size`, counted over all devices"},
    {"per_device_eval_batch_size per_gpu_eval_batch_size eval_batch_size eval_accumulation_steps "
     "auto_find_batch_size",
     "remove it: the planner splits every batch to fit the devices"},
    {"adafactor", "for true, write `optim: adafactor`; for false, remove it"},
    {"fp16", "write `precision: fp16`, or `precision: fp32` for no mixed precision"},
    {"bf16", "write `precision: bf16`, or `precision: fp32` for no mixed precision"},
    {"bf16_full_eval dtype fp16_backend fp16_full_eval fp16_opt_level half_precision_backend tf32 "
     "torch_dtype",
     "remove it: `precision` alone decides the arithmetic"},
    {"lr_scheduler_kwargs",
     "write `num_cycles` as a key of its own; a schedule has no other option"},
    {"prompts", "use `query_prompt` and `document_prompt`"},
    {"batch_sampler", "remove it: a copy of a row's positive is never taken for its negative"},
    {"matryoshka_weights n_dims_per_step",
     "remove it: each of `matryoshka_dims` counts once a step"},
    {"n_best_size null_score_diff_threshold", "remove it: they are always 20 and 0"},
    {"learning_rate_mapping multi_dataset_batch_sampler "
     "neftune_noise_alpha optim_args optim_target_modules past_index router_mapping",
     "berth does not implement it; without it, the job trains as Trainer does by default"},
    {"full_determinism", "remove it: the same plan on the same hardware always repeats exactly"},
    {"average_tokens_across_devices", "remove it: the loss is always a mean over the whole batch"},

    // LoRA and freezing.
    {"lora use_lora use_peft peft peft_config peft_type lora_config",
     "remove it: `lora_r` alone turns LoRA on, as in `lora_r: 8`"},
    {"r lora_rank", "use `lora_r`"},
    {"target_modules lora_target", "use `lora_target_modules`"},
    {"layers_to_transform", "use `freeze_layers`, or name the layers in `lora_target_modules`"},
    {"task_type lora_task_type", "use `task`"},
    {"bias lora_bias", "remove it: under LoRA, the frozen layers' biases are frozen too"},
    {"fan_in_fan_out", "remove it: berth knows how each layer is stored"},
    {"cpu_offload offload",
     "remove it: the planner offloads where that helps, and `offload_optimizer` pins its choice"},
    {"lora_modules_to_save modules_to_save",
     "remove it: a classifier and every new layer train whole, and are saved with the adapters"},
    {"load_in_4bit load_in_8bit use_dora",
     "berth does not implement it; its LoRA is the plain kind, on weights that are not quantised"},
    {"use_rslora", "for the same result, multiply `lora_alpha` by the square root of `lora_r`"},
    {"freeze freeze_encoder freeze_base_model freeze_backbone freeze_embeds",
     "use `freeze_embeddings: true`, and `freeze_layers` for the number of lowest layers"},

    // Evaluating, logging and saving.
    {"eval_strategy evaluation_strategy eval_delay eval_on_start",
     "remove it: any validation rows are evaluated after each epoch, or every `eval_steps`"},
    {"batch_eval_metrics eval_do_concat_batches eval_use_gather_object include_for_metrics "
     "include_inputs_for_metrics metric_name prediction_loss_only return_entity_level_metrics "
     "use_legacy_prediction_loop",
     "remove it: each task has its own metrics, and `metric_for_best_model` picks among them"},
    {"logging_strategy logging_first_step logging_nan_inf_filter",
     "remove it: a line is logged every `logging_steps`"},
    {"debug disable_tqdm include_num_input_tokens_seen include_tokens_per_second log_level "
     "log_level_replica log_on_each_node logging_dir project report_to skip_memory_metrics "
     "trackio_bucket_id trackio_space_id trackio_static_space_id with_tracking",
     "remove it: losses, speed and memory go to metrics.jsonl and report.json in `output_dir`"},
    {"save_strategy checkpointing_steps", "checkpoints follow `save_steps` and `save_minutes`"},
    {"enable_jit_checkpoint", "remove it: SIGTERM always saves a checkpoint"},
    {"save_on_each_node save_only_model save_safetensors",
     "remove it: a checkpoint is one whole copy of the model and the optimizer, in safetensors"},
    {"resume_from_checkpoint ignore_data_skip restore_callback_states_from_checkpoint",
     "remove it: the same job run again resumes by itself"},
    {"overwrite_output_dir overwrite", "use the flag --overwrite of `berth train`"},
    {"time_limit", "use the flag --time-limit of `berth train`"},
    {"hub_always_push hub_model_id hub_private_repo hub_revision hub_strategy push_to_hub "
     "push_to_hub_model_id push_to_hub_organization push_to_hub_token",
     "remove it, and upload `output_dir` afterwards with `hf upload`"},

    // Hardware.
    {"devices", "use the flag --devices"},
    {"no_cuda use_cpu", "for the CPU, use the flag --devices cpu"},
    {"tpu_metrics_debug tpu_num_cores use_ipex use_mps_device",
     "remove it: berth runs on CPUs and NVIDIA GPUs, which the flag --devices picks"},
    {"activation_checkpointing_kwargs gradient_checkpointing_kwargs",
     "remove it: `recompute` has no options"},
    {"deepspeed fsdp fsdp_config fsdp_min_num_params fsdp_transformer_layer_cls_to_wrap "
     "parallelism_config",
     "remove it: the planner splits a model where it must; `shard_optimizer`, "
     "`offload_optimizer` and `tensor_parallel` pin its choice"},
    {"accelerator_config ddp_backend ddp_broadcast_buffers ddp_bucket_cap_mb "
     "ddp_find_unused_parameters ddp_static_graph ddp_timeout local_rank mp_parameters ray_scope",
     "remove it: berth starts and connects a process for each of --devices itself"},
    {"jit_mode_eval liger_kernel_config low_cpu_mem_usage torch_compile torch_compile_backend "
     "torch_compile_mode torch_empty_cache_steps torchdynamo use_cache use_liger_kernel",
     "remove it: it tunes PyTorch, which berth does not use"}};

// The fewest slips that make `typed` of `known`: a letter added, dropped, changed, or swapped with
// the next.
size_t edit_distance(std::string_view typed, std::string_view known) {
  const auto same = [&](size_t i, size_t j) {
    return std::tolower(static_cast<unsigned char>(typed[i - 1])) == known[j - 1];
  };
  std::vector table(typed.size() + 1, std::vector<size_t>(known.size() + 1));
  std::iota(table[0].begin(), table[0].end(), 0);
  for (size_t i = 1; i <= typed.size(); ++i) {
    table[i][0] = i;
    for (size_t j = 1; j <= known.size(); ++j) {
      table[i][j] = std::min(
          {table[i - 1][j - 1] + (same(i, j) ? 0 : 1), table[i - 1][j] + 1, table[i][j - 1] + 1});
      if (i > 1 && j > 1 && same(i, j - 1) && same(i - 1, j)) {
        table[i][j] = std::min(table[i][j], table[i - 2][j - 2] + 1);
      }
    }
  }
  return table.back().back();
}

// The name that `typed` is a slip or two from, with berth's own keys first. Empty if there is none.
std::string nearest_name(std::string_view typed) {
  constexpr size_t kLettersForTwoSlips = 8;
  std::string nearest;
  size_t too_far = typed.size() < kLettersForTwoSlips ? 2 : 3;
  const auto consider = [&](std::string_view name) {
    if (name.size() >= typed.size() + too_far || typed.size() >= name.size() + too_far) return;
    if (const size_t distance = edit_distance(typed, name); distance < too_far) {
      too_far = distance;
      nearest = name;
    }
  };
  for (const JobKey& key : job_keys()) consider(key.name);
  for (const auto& entry : key_synonyms()) consider(entry.first);
  for (const auto& entry : foreign_key_advice()) consider(entry.first);
  return nearest;
}

}  // namespace

const std::map<std::string_view, std::string_view>& key_synonyms() {
  static const std::vector<JobKey> kKeys = job_keys();
  static const auto kSynonyms = [] {
    std::map<std::string_view, std::string_view> keys;
    for (const JobKey& key : kKeys) {
      for (const auto name : split_list(key.options->synonyms())) keys.emplace(name, key.name);
    }
    return keys;
  }();
  return kSynonyms;
}

std::string own_name_of(const std::string& key) {
  const auto synonym = key_synonyms().find(key);
  return synonym == key_synonyms().end() ? key : std::string(synonym->second);
}

const std::map<std::string_view, std::string_view>& foreign_key_advice() {
  static const auto kByName = [] {
    std::map<std::string_view, std::string_view> by_name;
    for (const Advice& advice : kAdvice) {
      for (const auto name : split_list(advice.names)) by_name.emplace(name, advice.text);
    }
    return by_name;
  }();
  return kByName;
}

std::string describe_unknown_key(std::string_view name) {
  name = name.substr(0, 100);
  const auto& advice = foreign_key_advice();
  if (advice.contains(name)) return fmt::format("{} is not a key; {}", name, advice.at(name));
  if (name.find(':') != std::string_view::npos) {
    return fmt::format("a key is followed by a colon and an ordinary space: {:?}", name);
  }
  const std::string nearest = nearest_name(name);
  if (nearest.empty()) return fmt::format("unknown key {:?}; `berth train --help` lists all", name);
  if (!advice.contains(nearest)) {
    return fmt::format("unknown key {:?}; the nearest is {}", name, nearest);
  }
  return fmt::format("unknown key {:?}; if {} was meant, {}", name, nearest, advice.at(nearest));
}

}  // namespace berth
