#pragma once

#include "berth/v1/job.pb.h"
#include "common/files.h"
#include "engine/tasks/tokenize.h"

namespace berth {

// Does all the reading of users' files that can go wrong, before any device is involved: resolves
// the job, checks the model's configuration and, if they are there, the names and shapes of its
// weights, and tokenises the data into `out_dir`. With no training file it assumes rows of
// max_length, and the result serves only for planning. Throws kBadInput.
//
// To evaluate or predict, the one data file is validation_file, in `job` and in `files`; it becomes
// kValidationTokens, and there are no training rows. The classes are the model's, in its order.
//
// To predict, no label is read, and a row of texts to compare is one text. The file has
// validation_rows - continued_rows + skipped_rows rows. Example::input_row says which each example
// is, and the numbers that none has are the rows with no text. Example::words has all that tagging
// prints.
//
// A run that an earlier release began `is_migrated`. It is tokenised as it was, and is spared the
// checks that no key could get it past.
//
// With `tokenized`, `out_dir` has the token files of a job with the same tokenization_of() already,
// and that is its `data`.
v1::PreparedJob prepare_job(const v1::JobSpec& job, const JobFiles& files, const fs::path& out_dir,
                            v1::Purpose purpose = v1::PURPOSE_TRAIN, bool is_migrated = false,
                            const v1::DataSummary* tokenized = nullptr);

// Whether a resolved job heeds the sentence-transformers files of its model.
bool reads_sentence_files(const v1::JobSpec& job);

}  // namespace berth
