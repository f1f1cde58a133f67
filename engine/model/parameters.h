#ifndef BERTH_ENGINE_MODEL_PARAMETERS_H_
#define BERTH_ENGINE_MODEL_PARAMETERS_H_

#include <cstdint>
#include <string>
#include <vector>

#include "kernels/arena.h"
#include "kernels/tensor.h"

namespace berth {

// Views of one trainable matrix or vector.
struct Parameter {
  Tensor value;     // fp32: the master copy.
  Tensor low;       // In the job's precision, for matrix products. In fp32, `value` itself.
  Tensor gradient;  // fp32.

  Parameter slice_rows(int64_t first, int64_t count) const {
    return {value.slice_rows(first, count), low.slice_rows(first, count),
            gradient.slice_rows(first, count)};
  }
  Parameter slice_cols(int64_t first, int64_t count) const {
    return {value.slice_cols(first, count), low.slice_cols(first, count),
            gradient.slice_cols(first, count)};
  }
};

// A parameter, or a part of one, as a Hugging Face checkpoint stores it.
struct NamedParameter {
  std::string name;
  std::vector<int64_t> shape;
  Parameter parameter;
};

// All of a model's parameters, end to end in three flat tensors, so that summing the gradients
// over ranks, taking their norm and updating the weights are each one long pass. Matrices come
// first and vectors after them, because weight decay applies to exactly the matrices.
class Parameters {
 public:
  // Calls `declare(*this)` twice: once to learn the sizes, and again when the parameters that it
  // adds can be given their memory. That memory is not cleared.
  template <typename Declare>
  Parameters(Arena& arena, DType low, const Declare& declare) {
    declare(*this);
    allocate(arena, low);
    declare(*this);
  }

  Parameter add_matrix(int64_t rows, int64_t cols) { return add(next_matrix_, rows, cols); }
  Parameter add_vector(int64_t size) { return add(next_vector_, 1, size); }
  void name_matrix(std::string name, const Parameter& matrix);
  void name_vector(std::string name, const Parameter& vector);

  // These are single rows, and include the padding that aligns each parameter.
  const Parameter& all() const { return all_; }
  int64_t matrix_elements() const { return next_matrix_; }

  const std::vector<NamedParameter>& named() const { return named_; }

 private:
  Parameter add(int64_t& next, int64_t rows, int64_t cols);
  void allocate(Arena& arena, DType low);

  Parameter all_;
  std::vector<NamedParameter> named_;
  int64_t next_matrix_ = 0;
  int64_t next_vector_ = 0;
};

}  // namespace berth

#endif  // BERTH_ENGINE_MODEL_PARAMETERS_H_
