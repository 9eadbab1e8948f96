! The C interface of ambivec, for Fortran 2003. Generated from src/capi: do not edit.
! ambivec.h describes each call. Handles are type(c_ptr), and strings end in c_null_char.
module ambivec
  use, intrinsic :: iso_c_binding
  implicit none

  integer(c_int32_t), parameter :: AMBIVEC_OK = 0
  integer(c_int32_t), parameter :: AMBIVEC_INVALID = 1
  integer(c_int32_t), parameter :: AMBIVEC_MISMATCH = 2
  integer(c_int32_t), parameter :: AMBIVEC_BUSY = 3
  integer(c_int32_t), parameter :: AMBIVEC_UNAVAILABLE = 4
  integer(c_int32_t), parameter :: AMBIVEC_OUT_OF_MEMORY = 5
  integer(c_int32_t), parameter :: AMBIVEC_DEVICE_FAILED = 6
  integer(c_int32_t), parameter :: AMBIVEC_RACE = 7
  integer(c_int32_t), parameter :: AMBIVEC_NOT_EXPECTED = 8
  integer(c_int32_t), parameter :: AMBIVEC_MPI_FAILED = 9
  integer(c_int32_t), parameter :: AMBIVEC_CALLBACK_FAILED = 10
  integer(c_int32_t), parameter :: AMBIVEC_NOT_CONVERGED = 11
  integer(c_int32_t), parameter :: AMBIVEC_IO_FAILED = 12
  integer(c_int32_t), parameter :: AMBIVEC_INTERNAL = 13
  integer(c_int32_t), parameter :: AMBIVEC_F64 = 1
  integer(c_int32_t), parameter :: AMBIVEC_F32 = 2
  integer(c_int32_t), parameter :: AMBIVEC_I32 = 3
  integer(c_int32_t), parameter :: AMBIVEC_I64 = 4
  integer(c_int32_t), parameter :: AMBIVEC_COMPLEX_F64 = 5
  integer(c_int32_t), parameter :: AMBIVEC_COMPLEX_F32 = 6
  integer(c_int32_t), parameter :: AMBIVEC_HOST = 1
  integer(c_int32_t), parameter :: AMBIVEC_DEVICE = 2
  integer(c_int32_t), parameter :: AMBIVEC_READ = 1
  integer(c_int32_t), parameter :: AMBIVEC_WRITE = 2
  integer(c_int32_t), parameter :: AMBIVEC_READ_WRITE = 3
  integer(c_int32_t), parameter :: AMBIVEC_MAY_OVERLAP = 4
  integer(c_int32_t), parameter :: AMBIVEC_NORM_1 = 1
  integer(c_int32_t), parameter :: AMBIVEC_NORM_2 = 2
  integer(c_int32_t), parameter :: AMBIVEC_NORM_MAX = 3
  integer(c_int32_t), parameter :: AMBIVEC_FOLD_SUM = 1
  integer(c_int32_t), parameter :: AMBIVEC_FOLD_NORM = 2
  integer(c_int32_t), parameter :: AMBIVEC_FOLD_MIN = 3
  integer(c_int32_t), parameter :: AMBIVEC_FOLD_MAX = 4
  integer(c_int32_t), parameter :: AMBIVEC_REPLACE = 1
  integer(c_int32_t), parameter :: AMBIVEC_ADD = 2
  integer(c_int32_t), parameter :: AMBIVEC_KEEP_MIN = 3
  integer(c_int32_t), parameter :: AMBIVEC_KEEP_MAX = 4
  integer(c_int32_t), parameter :: AMBIVEC_CONVERGED = 0
  integer(c_int32_t), parameter :: AMBIVEC_ITERATION_LIMIT = 1
  integer(c_int32_t), parameter :: AMBIVEC_STAGNATED = 2
  integer(c_int32_t), parameter :: AMBIVEC_BREAKDOWN = 3
  integer(c_int32_t), parameter :: AMBIVEC_INDEFINITE_MATRIX = 4
  integer(c_int32_t), parameter :: AMBIVEC_INDEFINITE_PRECONDITIONER = 5
  integer(c_int32_t), parameter :: AMBIVEC_NOT_FINITE = 6
  integer(c_int32_t), parameter :: AMBIVEC_DIVERGED = 7
  integer(c_int32_t), parameter :: AMBIVEC_ILL_CONDITIONED = 8

  interface
    function ambivec_message() bind(c)
      import
      type(c_ptr) :: ambivec_message
    end function
    function ambivec_version() bind(c)
      import
      type(c_ptr) :: ambivec_version
    end function
    subroutine ambivec_at(file, line) bind(c)
      import
      character(kind=c_char), intent(in) :: file(*)
      integer(c_int32_t), value :: line
    end subroutine
    function ambivec_options_create(options) bind(c)
      import
      type(c_ptr), intent(inout) :: options
      integer(c_int32_t) :: ambivec_options_create
    end function
    function ambivec_options_set(options, name, value) bind(c)
      import
      type(c_ptr), value :: options
      character(kind=c_char), intent(in) :: name(*)
      character(kind=c_char), intent(in) :: value(*)
      integer(c_int32_t) :: ambivec_options_set
    end function
    function ambivec_options_set_number(options, name, value) bind(c)
      import
      type(c_ptr), value :: options
      character(kind=c_char), intent(in) :: name(*)
      real(c_double), value :: value
      integer(c_int32_t) :: ambivec_options_set_number
    end function
    function ambivec_options_set_vectors(options, name, count, vectors) bind(c)
      import
      type(c_ptr), value :: options
      character(kind=c_char), intent(in) :: name(*)
      integer(c_int64_t), value :: count
      type(c_ptr), intent(in) :: vectors(*)
      integer(c_int32_t) :: ambivec_options_set_vectors
    end function
    function ambivec_options_destroy(options) bind(c)
      import
      type(c_ptr), intent(inout) :: options
      integer(c_int32_t) :: ambivec_options_destroy
    end function
    function ambivec_context_create(device, options, context) bind(c)
      import
      character(kind=c_char), intent(in) :: device(*)
      type(c_ptr), value :: options
      type(c_ptr), intent(inout) :: context
      integer(c_int32_t) :: ambivec_context_create
    end function
    function ambivec_context_query(context, name, text) bind(c)
      import
      type(c_ptr), value :: context
      character(kind=c_char), intent(in) :: name(*)
      type(c_ptr), intent(inout) :: text
      integer(c_int32_t) :: ambivec_context_query
    end function
    function ambivec_context_queue(context, queue) bind(c)
      import
      type(c_ptr), value :: context
      type(c_ptr), intent(inout) :: queue
      integer(c_int32_t) :: ambivec_context_queue
    end function
    function ambivec_context_trim(context) bind(c)
      import
      type(c_ptr), value :: context
      integer(c_int32_t) :: ambivec_context_trim
    end function
    function ambivec_context_destroy(context) bind(c)
      import
      type(c_ptr), intent(inout) :: context
      integer(c_int32_t) :: ambivec_context_destroy
    end function
    function ambivec_queue_create(context, priority, queue) bind(c)
      import
      type(c_ptr), value :: context
      integer(c_int32_t), value :: priority
      type(c_ptr), intent(inout) :: queue
      integer(c_int32_t) :: ambivec_queue_create
    end function
    function ambivec_queue_wrap(context, stream, queue) bind(c)
      import
      type(c_ptr), value :: context
      type(c_ptr), value :: stream
      type(c_ptr), intent(inout) :: queue
      integer(c_int32_t) :: ambivec_queue_wrap
    end function
    function ambivec_queue_stream(queue, stream) bind(c)
      import
      type(c_ptr), value :: queue
      type(c_ptr), intent(inout) :: stream
      integer(c_int32_t) :: ambivec_queue_stream
    end function
    function ambivec_queue_wait(queue) bind(c)
      import
      type(c_ptr), value :: queue
      integer(c_int32_t) :: ambivec_queue_wait
    end function
    function ambivec_queue_record(queue, body, data) bind(c)
      import
      type(c_ptr), value :: queue
      type(c_funptr), value :: body
      type(c_ptr), value :: data
      integer(c_int32_t) :: ambivec_queue_record
    end function
    function ambivec_queue_destroy(queue) bind(c)
      import
      type(c_ptr), intent(inout) :: queue
      integer(c_int32_t) :: ambivec_queue_destroy
    end function
    function ambivec_vector_create(queue, element, length, vector) bind(c)
      import
      type(c_ptr), value :: queue
      integer(c_int32_t), value :: element
      integer(c_int64_t), value :: length
      type(c_ptr), intent(inout) :: vector
      integer(c_int32_t) :: ambivec_vector_create
    end function
    function ambivec_vector_create_like(like, vector) bind(c)
      import
      type(c_ptr), value :: like
      type(c_ptr), intent(inout) :: vector
      integer(c_int32_t) :: ambivec_vector_create_like
    end function
    function ambivec_vector_create_as(like, element, vector) bind(c)
      import
      type(c_ptr), value :: like
      integer(c_int32_t), value :: element
      type(c_ptr), intent(inout) :: vector
      integer(c_int32_t) :: ambivec_vector_create_as
    end function
    function ambivec_vector_part(whole, start, length, part) bind(c)
      import
      type(c_ptr), value :: whole
      integer(c_int64_t), value :: start
      integer(c_int64_t), value :: length
      type(c_ptr), intent(inout) :: part
      integer(c_int32_t) :: ambivec_vector_part
    end function
    function ambivec_vector_alias(vector, queue, alias) bind(c)
      import
      type(c_ptr), value :: vector
      type(c_ptr), value :: queue
      type(c_ptr), intent(inout) :: alias
      integer(c_int32_t) :: ambivec_vector_alias
    end function
    function ambivec_vector_query(vector, name, value) bind(c)
      import
      type(c_ptr), value :: vector
      character(kind=c_char), intent(in) :: name(*)
      integer(c_int64_t), intent(out) :: value
      integer(c_int32_t) :: ambivec_vector_query
    end function
    function ambivec_vector_destroy(vector) bind(c)
      import
      type(c_ptr), intent(inout) :: vector
      integer(c_int32_t) :: ambivec_vector_destroy
    end function
    function ambivec_vector_get(vector, side, access, pointer) bind(c)
      import
      type(c_ptr), value :: vector
      integer(c_int32_t), value :: side
      integer(c_int32_t), value :: access
      type(c_ptr), intent(inout) :: pointer
      integer(c_int32_t) :: ambivec_vector_get
    end function
    function ambivec_vector_restore(vector, pointer) bind(c)
      import
      type(c_ptr), value :: vector
      type(c_ptr), intent(inout) :: pointer
      integer(c_int32_t) :: ambivec_vector_restore
    end function
    function ambivec_vector_prefetch(vector, side) bind(c)
      import
      type(c_ptr), value :: vector
      integer(c_int32_t), value :: side
      integer(c_int32_t) :: ambivec_vector_prefetch
    end function
    function ambivec_vector_wait(vector, side) bind(c)
      import
      type(c_ptr), value :: vector
      integer(c_int32_t), value :: side
      integer(c_int32_t) :: ambivec_vector_wait
    end function
    function ambivec_vector_write(vector, values) bind(c)
      import
      type(c_ptr), value :: vector
      type(c_ptr), value :: values
      integer(c_int32_t) :: ambivec_vector_write
    end function
    function ambivec_vector_read(vector, values) bind(c)
      import
      type(c_ptr), value :: vector
      type(c_ptr), value :: values
      integer(c_int32_t) :: ambivec_vector_read
    end function
    function ambivec_vector_wrap(like, side, access, values, vector) bind(c)
      import
      type(c_ptr), value :: like
      integer(c_int32_t), value :: side
      integer(c_int32_t), value :: access
      type(c_ptr), value :: values
      type(c_ptr), intent(inout) :: vector
      integer(c_int32_t) :: ambivec_vector_wrap
    end function
    function ambivec_vector_discard(vector) bind(c)
      import
      type(c_ptr), intent(inout) :: vector
      integer(c_int32_t) :: ambivec_vector_discard
    end function
    function ambivec_fill(y, a) bind(c)
      import
      type(c_ptr), value :: y
      real(c_double), value :: a
      integer(c_int32_t) :: ambivec_fill
    end function
    function ambivec_copy(y, x) bind(c)
      import
      type(c_ptr), value :: y
      type(c_ptr), value :: x
      integer(c_int32_t) :: ambivec_copy
    end function
    function ambivec_scale(y, a) bind(c)
      import
      type(c_ptr), value :: y
      real(c_double), value :: a
      integer(c_int32_t) :: ambivec_scale
    end function
    function ambivec_axpy(y, a, x) bind(c)
      import
      type(c_ptr), value :: y
      real(c_double), value :: a
      type(c_ptr), value :: x
      integer(c_int32_t) :: ambivec_axpy
    end function
    function ambivec_axpby(y, a, x, b) bind(c)
      import
      type(c_ptr), value :: y
      real(c_double), value :: a
      type(c_ptr), value :: x
      real(c_double), value :: b
      integer(c_int32_t) :: ambivec_axpby
    end function
    function ambivec_waxpby(w, a, x, b, y) bind(c)
      import
      type(c_ptr), value :: w
      real(c_double), value :: a
      type(c_ptr), value :: x
      real(c_double), value :: b
      type(c_ptr), value :: y
      integer(c_int32_t) :: ambivec_waxpby
    end function
    function ambivec_multiply(w, x, y) bind(c)
      import
      type(c_ptr), value :: w
      type(c_ptr), value :: x
      type(c_ptr), value :: y
      integer(c_int32_t) :: ambivec_multiply
    end function
    function ambivec_divide(w, x, y) bind(c)
      import
      type(c_ptr), value :: w
      type(c_ptr), value :: x
      type(c_ptr), value :: y
      integer(c_int32_t) :: ambivec_divide
    end function
    function ambivec_dot(x, y, result) bind(c)
      import
      type(c_ptr), value :: x
      type(c_ptr), value :: y
      real(c_double), intent(out) :: result
      integer(c_int32_t) :: ambivec_dot
    end function
    function ambivec_dots(x, count, vectors, results) bind(c)
      import
      type(c_ptr), value :: x
      integer(c_int64_t), value :: count
      type(c_ptr), intent(in) :: vectors(*)
      real(c_double), intent(out) :: results(*)
      integer(c_int32_t) :: ambivec_dots
    end function
    function ambivec_norm(x, weights, norm, result) bind(c)
      import
      type(c_ptr), value :: x
      type(c_ptr), value :: weights
      integer(c_int32_t), value :: norm
      real(c_double), intent(out) :: result
      integer(c_int32_t) :: ambivec_norm
    end function
    function ambivec_assign(y, formula, vector_count, vectors, constant_count, constants) bind(c)
      import
      type(c_ptr), value :: y
      character(kind=c_char), intent(in) :: formula(*)
      integer(c_int64_t), value :: vector_count
      type(c_ptr), intent(in) :: vectors(*)
      integer(c_int64_t), value :: constant_count
      real(c_double), intent(in) :: constants(*)
      integer(c_int32_t) :: ambivec_assign
    end function
    function ambivec_reduce(fold, formula, vector_count, vectors, constant_count, constants, &
        result) bind(c)
      import
      integer(c_int32_t), value :: fold
      character(kind=c_char), intent(in) :: formula(*)
      integer(c_int64_t), value :: vector_count
      type(c_ptr), intent(in) :: vectors(*)
      integer(c_int64_t), value :: constant_count
      real(c_double), intent(in) :: constants(*)
      real(c_double), intent(out) :: result
      integer(c_int32_t) :: ambivec_reduce
    end function
    function ambivec_scalar_create(value, scalar) bind(c)
      import
      real(c_double), value :: value
      type(c_ptr), intent(inout) :: scalar
      integer(c_int32_t) :: ambivec_scalar_create
    end function
    function ambivec_scalar_set(scalar, value) bind(c)
      import
      type(c_ptr), value :: scalar
      real(c_double), value :: value
      integer(c_int32_t) :: ambivec_scalar_set
    end function
    function ambivec_scalar_get(scalar, value) bind(c)
      import
      type(c_ptr), value :: scalar
      real(c_double), intent(out) :: value
      integer(c_int32_t) :: ambivec_scalar_get
    end function
    function ambivec_scalar_assign(result, formula, scalar_count, scalars) bind(c)
      import
      type(c_ptr), value :: result
      character(kind=c_char), intent(in) :: formula(*)
      integer(c_int64_t), value :: scalar_count
      type(c_ptr), intent(in) :: scalars(*)
      integer(c_int32_t) :: ambivec_scalar_assign
    end function
    function ambivec_scalar_reduce(result, fold, formula, vector_count, vectors, scalar_count, &
        scalars) bind(c)
      import
      type(c_ptr), value :: result
      integer(c_int32_t), value :: fold
      character(kind=c_char), intent(in) :: formula(*)
      integer(c_int64_t), value :: vector_count
      type(c_ptr), intent(in) :: vectors(*)
      integer(c_int64_t), value :: scalar_count
      type(c_ptr), intent(in) :: scalars(*)
      integer(c_int32_t) :: ambivec_scalar_reduce
    end function
    function ambivec_assign_scalars(y, formula, vector_count, vectors, scalar_count, scalars) bind(c)
      import
      type(c_ptr), value :: y
      character(kind=c_char), intent(in) :: formula(*)
      integer(c_int64_t), value :: vector_count
      type(c_ptr), intent(in) :: vectors(*)
      integer(c_int64_t), value :: scalar_count
      type(c_ptr), intent(in) :: scalars(*)
      integer(c_int32_t) :: ambivec_assign_scalars
    end function
    function ambivec_queue_repeat(queue, limit, body, data, stop, iterations) bind(c)
      import
      type(c_ptr), value :: queue
      integer(c_int64_t), value :: limit
      type(c_funptr), value :: body
      type(c_ptr), value :: data
      type(c_ptr), value :: stop
      integer(c_int64_t), intent(out) :: iterations
      integer(c_int32_t) :: ambivec_queue_repeat
    end function
    function ambivec_scalar_destroy(scalar) bind(c)
      import
      type(c_ptr), intent(inout) :: scalar
      integer(c_int32_t) :: ambivec_scalar_destroy
    end function
    function ambivec_fill_complex(y, a_real, a_imaginary) bind(c)
      import
      type(c_ptr), value :: y
      real(c_double), value :: a_real
      real(c_double), value :: a_imaginary
      integer(c_int32_t) :: ambivec_fill_complex
    end function
    function ambivec_axpy_complex(y, a_real, a_imaginary, x) bind(c)
      import
      type(c_ptr), value :: y
      real(c_double), value :: a_real
      real(c_double), value :: a_imaginary
      type(c_ptr), value :: x
      integer(c_int32_t) :: ambivec_axpy_complex
    end function
    function ambivec_waxpby_complex(w, a_real, a_imaginary, x, b_real, b_imaginary, &
        y) bind(c)
      import
      type(c_ptr), value :: w
      real(c_double), value :: a_real
      real(c_double), value :: a_imaginary
      type(c_ptr), value :: x
      real(c_double), value :: b_real
      real(c_double), value :: b_imaginary
      type(c_ptr), value :: y
      integer(c_int32_t) :: ambivec_waxpby_complex
    end function
    function ambivec_dot_complex(x, y, conjugates, real, imaginary) bind(c)
      import
      type(c_ptr), value :: x
      type(c_ptr), value :: y
      integer(c_int32_t), value :: conjugates
      real(c_double), intent(out) :: real
      real(c_double), intent(out) :: imaginary
      integer(c_int32_t) :: ambivec_dot_complex
    end function
    function ambivec_scalar_set_complex(scalar, real, imaginary) bind(c)
      import
      type(c_ptr), value :: scalar
      real(c_double), value :: real
      real(c_double), value :: imaginary
      integer(c_int32_t) :: ambivec_scalar_set_complex
    end function
    function ambivec_scalar_get_complex(scalar, real, imaginary) bind(c)
      import
      type(c_ptr), value :: scalar
      real(c_double), intent(out) :: real
      real(c_double), intent(out) :: imaginary
      integer(c_int32_t) :: ambivec_scalar_get_complex
    end function
    function ambivec_columns_create(like, count, columns) bind(c)
      import
      type(c_ptr), value :: like
      integer(c_int64_t), value :: count
      type(c_ptr), intent(inout) :: columns
      integer(c_int32_t) :: ambivec_columns_create
    end function
    function ambivec_columns_column(columns, index, column) bind(c)
      import
      type(c_ptr), value :: columns
      integer(c_int64_t), value :: index
      type(c_ptr), intent(inout) :: column
      integer(c_int32_t) :: ambivec_columns_column
    end function
    function ambivec_columns_project(columns, x, products) bind(c)
      import
      type(c_ptr), value :: columns
      type(c_ptr), value :: x
      type(c_ptr), value :: products
      integer(c_int32_t) :: ambivec_columns_project
    end function
    function ambivec_columns_combine(y, a, columns, weights, b) bind(c)
      import
      type(c_ptr), value :: y
      real(c_double), value :: a
      type(c_ptr), value :: columns
      type(c_ptr), value :: weights
      real(c_double), value :: b
      integer(c_int32_t) :: ambivec_columns_combine
    end function
    function ambivec_columns_destroy(columns) bind(c)
      import
      type(c_ptr), intent(inout) :: columns
      integer(c_int32_t) :: ambivec_columns_destroy
    end function
    function ambivec_indices_create(queue, bound, index, base, count, positions, &
        indices) bind(c)
      import
      type(c_ptr), value :: queue
      integer(c_int64_t), value :: bound
      integer(c_int32_t), value :: index
      integer(c_int32_t), value :: base
      integer(c_int64_t), value :: count
      type(c_ptr), value :: positions
      type(c_ptr), intent(inout) :: indices
      integer(c_int32_t) :: ambivec_indices_create
    end function
    function ambivec_gather(y, x, indices) bind(c)
      import
      type(c_ptr), value :: y
      type(c_ptr), value :: x
      type(c_ptr), value :: indices
      integer(c_int32_t) :: ambivec_gather
    end function
    function ambivec_scatter(y, x, indices, combine) bind(c)
      import
      type(c_ptr), value :: y
      type(c_ptr), value :: x
      type(c_ptr), value :: indices
      integer(c_int32_t), value :: combine
      integer(c_int32_t) :: ambivec_scatter
    end function
    function ambivec_indices_destroy(indices) bind(c)
      import
      type(c_ptr), intent(inout) :: indices
      integer(c_int32_t) :: ambivec_indices_destroy
    end function
    function ambivec_kernel_create(context, name, source, signature, on_host, data, &
        options, kernel) bind(c)
      import
      type(c_ptr), value :: context
      character(kind=c_char), intent(in) :: name(*)
      character(kind=c_char), intent(in) :: source(*)
      character(kind=c_char), intent(in) :: signature(*)
      type(c_funptr), value :: on_host
      type(c_ptr), value :: data
      type(c_ptr), value :: options
      type(c_ptr), intent(inout) :: kernel
      integer(c_int32_t) :: ambivec_kernel_create
    end function
    function ambivec_kernel_launch(kernel, queue, blocks_x, blocks_y, blocks_z, arguments) bind(c)
      import
      type(c_ptr), value :: kernel
      type(c_ptr), value :: queue
      integer(c_int64_t), value :: blocks_x
      integer(c_int64_t), value :: blocks_y
      integer(c_int64_t), value :: blocks_z
      type(c_ptr), intent(in) :: arguments(*)
      integer(c_int32_t) :: ambivec_kernel_launch
    end function
    function ambivec_kernel_destroy(kernel) bind(c)
      import
      type(c_ptr), intent(inout) :: kernel
      integer(c_int32_t) :: ambivec_kernel_destroy
    end function
    function ambivec_operator_create(element, apply, data, op) bind(c)
      import
      integer(c_int32_t), value :: element
      type(c_funptr), value :: apply
      type(c_ptr), value :: data
      type(c_ptr), intent(inout) :: op
      integer(c_int32_t) :: ambivec_operator_create
    end function
    function ambivec_operator_apply(op, x, y) bind(c)
      import
      type(c_ptr), value :: op
      type(c_ptr), value :: x
      type(c_ptr), value :: y
      integer(c_int32_t) :: ambivec_operator_apply
    end function
    function ambivec_operator_apply_transposed(op, x, y) bind(c)
      import
      type(c_ptr), value :: op
      type(c_ptr), value :: x
      type(c_ptr), value :: y
      integer(c_int32_t) :: ambivec_operator_apply_transposed
    end function
    function ambivec_operator_query(op, name, value) bind(c)
      import
      type(c_ptr), value :: op
      character(kind=c_char), intent(in) :: name(*)
      integer(c_int64_t), intent(out) :: value
      integer(c_int32_t) :: ambivec_operator_query
    end function
    function ambivec_operator_describe(op, text) bind(c)
      import
      type(c_ptr), value :: op
      type(c_ptr), intent(inout) :: text
      integer(c_int32_t) :: ambivec_operator_describe
    end function
    function ambivec_operator_destroy(op) bind(c)
      import
      type(c_ptr), intent(inout) :: op
      integer(c_int32_t) :: ambivec_operator_destroy
    end function
    function ambivec_matrix_create(queue, element, rows, columns, index, base, &
        row_starts, column_indices, values, options, matrix) bind(c)
      import
      type(c_ptr), value :: queue
      integer(c_int32_t), value :: element
      integer(c_int64_t), value :: rows
      integer(c_int64_t), value :: columns
      integer(c_int32_t), value :: index
      integer(c_int32_t), value :: base
      type(c_ptr), value :: row_starts
      type(c_ptr), value :: column_indices
      type(c_ptr), value :: values
      type(c_ptr), value :: options
      type(c_ptr), intent(inout) :: matrix
      integer(c_int32_t) :: ambivec_matrix_create
    end function
    function ambivec_matrix_create_triplets(queue, element, rows, columns, index, base, &
        count, row_indices, column_indices, matrix) bind(c)
      import
      type(c_ptr), value :: queue
      integer(c_int32_t), value :: element
      integer(c_int64_t), value :: rows
      integer(c_int64_t), value :: columns
      integer(c_int32_t), value :: index
      integer(c_int32_t), value :: base
      integer(c_int64_t), value :: count
      type(c_ptr), value :: row_indices
      type(c_ptr), value :: column_indices
      type(c_ptr), intent(inout) :: matrix
      integer(c_int32_t) :: ambivec_matrix_create_triplets
    end function
    function ambivec_matrix_refill(matrix, values) bind(c)
      import
      type(c_ptr), value :: matrix
      type(c_ptr), value :: values
      integer(c_int32_t) :: ambivec_matrix_refill
    end function
    function ambivec_matrix_diagonal(matrix, diagonal) bind(c)
      import
      type(c_ptr), value :: matrix
      type(c_ptr), value :: diagonal
      integer(c_int32_t) :: ambivec_matrix_diagonal
    end function
    function ambivec_preconditioner_create(kind, a, diagonal, options, preconditioner) bind(c)
      import
      character(kind=c_char), intent(in) :: kind(*)
      type(c_ptr), value :: a
      type(c_ptr), value :: diagonal
      type(c_ptr), value :: options
      type(c_ptr), intent(inout) :: preconditioner
      integer(c_int32_t) :: ambivec_preconditioner_create
    end function
    function ambivec_preconditioner_refresh(preconditioner, a, diagonal) bind(c)
      import
      type(c_ptr), value :: preconditioner
      type(c_ptr), value :: a
      type(c_ptr), value :: diagonal
      integer(c_int32_t) :: ambivec_preconditioner_refresh
    end function
    function ambivec_blocks_create(like, count, index, base, fields, matrix, &
        blocks) bind(c)
      import
      type(c_ptr), value :: like
      integer(c_int64_t), value :: count
      integer(c_int32_t), value :: index
      integer(c_int32_t), value :: base
      type(c_ptr), value :: fields
      type(c_ptr), value :: matrix
      type(c_ptr), intent(inout) :: blocks
      integer(c_int32_t) :: ambivec_blocks_create
    end function
    function ambivec_blocks_block(blocks, i, j, block) bind(c)
      import
      type(c_ptr), value :: blocks
      integer(c_int64_t), value :: i
      integer(c_int64_t), value :: j
      type(c_ptr), intent(inout) :: block
      integer(c_int32_t) :: ambivec_blocks_block
    end function
    function ambivec_blocks_schur_complement(blocks, k, complement) bind(c)
      import
      type(c_ptr), value :: blocks
      integer(c_int64_t), value :: k
      type(c_ptr), intent(inout) :: complement
      integer(c_int32_t) :: ambivec_blocks_schur_complement
    end function
    function ambivec_blocks_preconditioner(blocks, form, inverses, couplings, preconditioner) bind(c)
      import
      type(c_ptr), value :: blocks
      character(kind=c_char), intent(in) :: form(*)
      type(c_ptr), intent(in) :: inverses(*)
      type(c_ptr), intent(in) :: couplings(*)
      type(c_ptr), intent(inout) :: preconditioner
      integer(c_int32_t) :: ambivec_blocks_preconditioner
    end function
    function ambivec_blocks_destroy(blocks) bind(c)
      import
      type(c_ptr), intent(inout) :: blocks
      integer(c_int32_t) :: ambivec_blocks_destroy
    end function
    function ambivec_null_space_create(like, has_constants, count, vectors, null_space) bind(c)
      import
      type(c_ptr), value :: like
      integer(c_int32_t), value :: has_constants
      integer(c_int64_t), value :: count
      type(c_ptr), intent(in) :: vectors(*)
      type(c_ptr), intent(inout) :: null_space
      integer(c_int32_t) :: ambivec_null_space_create
    end function
    function ambivec_null_space_remove(null_space, x) bind(c)
      import
      type(c_ptr), value :: null_space
      type(c_ptr), value :: x
      integer(c_int32_t) :: ambivec_null_space_remove
    end function
    function ambivec_null_space_destroy(null_space) bind(c)
      import
      type(c_ptr), intent(inout) :: null_space
      integer(c_int32_t) :: ambivec_null_space_destroy
    end function
    function ambivec_constraints_create(like, index, base, count, entries, constraints) bind(c)
      import
      type(c_ptr), value :: like
      integer(c_int32_t), value :: index
      integer(c_int32_t), value :: base
      integer(c_int64_t), value :: count
      type(c_ptr), value :: entries
      type(c_ptr), intent(inout) :: constraints
      integer(c_int32_t) :: ambivec_constraints_create
    end function
    function ambivec_constraints_fill(constraints, x, value) bind(c)
      import
      type(c_ptr), value :: constraints
      type(c_ptr), value :: x
      real(c_double), value :: value
      integer(c_int32_t) :: ambivec_constraints_fill
    end function
    function ambivec_constraints_lift(constraints, a, values, b) bind(c)
      import
      type(c_ptr), value :: constraints
      type(c_ptr), value :: a
      type(c_ptr), value :: values
      type(c_ptr), value :: b
      integer(c_int32_t) :: ambivec_constraints_lift
    end function
    function ambivec_constraints_operator(constraints, a, op) bind(c)
      import
      type(c_ptr), value :: constraints
      type(c_ptr), value :: a
      type(c_ptr), intent(inout) :: op
      integer(c_int32_t) :: ambivec_constraints_operator
    end function
    function ambivec_constraints_destroy(constraints) bind(c)
      import
      type(c_ptr), intent(inout) :: constraints
      integer(c_int32_t) :: ambivec_constraints_destroy
    end function
    function ambivec_solver_create(method, options, solver) bind(c)
      import
      character(kind=c_char), intent(in) :: method(*)
      type(c_ptr), value :: options
      type(c_ptr), intent(inout) :: solver
      integer(c_int32_t) :: ambivec_solver_create
    end function
    function ambivec_solver_set(solver, options) bind(c)
      import
      type(c_ptr), value :: solver
      type(c_ptr), value :: options
      integer(c_int32_t) :: ambivec_solver_set
    end function
    function ambivec_solver_monitor(solver, monitor, data) bind(c)
      import
      type(c_ptr), value :: solver
      type(c_funptr), value :: monitor
      type(c_ptr), value :: data
      integer(c_int32_t) :: ambivec_solver_monitor
    end function
    function ambivec_solver_supervisor(solver, supervisor, data) bind(c)
      import
      type(c_ptr), value :: solver
      type(c_funptr), value :: supervisor
      type(c_ptr), value :: data
      integer(c_int32_t) :: ambivec_solver_supervisor
    end function
    function ambivec_solver_null_space(solver, null_space) bind(c)
      import
      type(c_ptr), value :: solver
      type(c_ptr), value :: null_space
      integer(c_int32_t) :: ambivec_solver_null_space
    end function
    function ambivec_solve(solver, a, preconditioner, b, x) bind(c)
      import
      type(c_ptr), value :: solver
      type(c_ptr), value :: a
      type(c_ptr), value :: preconditioner
      type(c_ptr), value :: b
      type(c_ptr), value :: x
      integer(c_int32_t) :: ambivec_solve
    end function
    function ambivec_solve_many(solver, a, preconditioner, count, b, x) bind(c)
      import
      type(c_ptr), value :: solver
      type(c_ptr), value :: a
      type(c_ptr), value :: preconditioner
      integer(c_int64_t), value :: count
      type(c_ptr), intent(in) :: b(*)
      type(c_ptr), intent(in) :: x(*)
      integer(c_int32_t) :: ambivec_solve_many
    end function
    function ambivec_solver_query(solver, name, value) bind(c)
      import
      type(c_ptr), value :: solver
      character(kind=c_char), intent(in) :: name(*)
      real(c_double), intent(out) :: value
      integer(c_int32_t) :: ambivec_solver_query
    end function
    function ambivec_solver_query_column(solver, column, name, value) bind(c)
      import
      type(c_ptr), value :: solver
      integer(c_int64_t), value :: column
      character(kind=c_char), intent(in) :: name(*)
      real(c_double), intent(out) :: value
      integer(c_int32_t) :: ambivec_solver_query_column
    end function
    function ambivec_solver_describe(solver, text) bind(c)
      import
      type(c_ptr), value :: solver
      type(c_ptr), intent(inout) :: text
      integer(c_int32_t) :: ambivec_solver_describe
    end function
    function ambivec_solver_inverse(solver, a, preconditioner, inverse) bind(c)
      import
      type(c_ptr), value :: solver
      type(c_ptr), value :: a
      type(c_ptr), value :: preconditioner
      type(c_ptr), intent(inout) :: inverse
      integer(c_int32_t) :: ambivec_solver_inverse
    end function
    function ambivec_solver_destroy(solver) bind(c)
      import
      type(c_ptr), intent(inout) :: solver
      integer(c_int32_t) :: ambivec_solver_destroy
    end function
    function ambivec_select_device(device, options) bind(c)
      import
      character(kind=c_char), intent(in) :: device(*)
      type(c_ptr), value :: options
      integer(c_int32_t) :: ambivec_select_device
    end function
    function ambivec_context_create_mpi(communicator, device, options, context) bind(c)
      import
      integer(c_int32_t), value :: communicator
      character(kind=c_char), intent(in) :: device(*)
      type(c_ptr), value :: options
      type(c_ptr), intent(inout) :: context
      integer(c_int32_t) :: ambivec_context_create_mpi
    end function
    function ambivec_map_create(queue, communicator, owned, index, base, ghost_count, &
        ghosts, options, map) bind(c)
      import
      type(c_ptr), value :: queue
      integer(c_int32_t), value :: communicator
      integer(c_int64_t), value :: owned
      integer(c_int32_t), value :: index
      integer(c_int32_t), value :: base
      integer(c_int64_t), value :: ghost_count
      type(c_ptr), value :: ghosts
      type(c_ptr), value :: options
      type(c_ptr), intent(inout) :: map
      integer(c_int32_t) :: ambivec_map_create
    end function
    function ambivec_map_owned(map, local, owned) bind(c)
      import
      type(c_ptr), value :: map
      type(c_ptr), value :: local
      type(c_ptr), intent(inout) :: owned
      integer(c_int32_t) :: ambivec_map_owned
    end function
    function ambivec_map_forward(map, owned, ghosts, interior, data) bind(c)
      import
      type(c_ptr), value :: map
      type(c_ptr), value :: owned
      type(c_ptr), value :: ghosts
      type(c_funptr), value :: interior
      type(c_ptr), value :: data
      integer(c_int32_t) :: ambivec_map_forward
    end function
    function ambivec_map_reverse(map, ghosts, owned, combine, interior, data) bind(c)
      import
      type(c_ptr), value :: map
      type(c_ptr), value :: ghosts
      type(c_ptr), value :: owned
      integer(c_int32_t), value :: combine
      type(c_funptr), value :: interior
      type(c_ptr), value :: data
      integer(c_int32_t) :: ambivec_map_reverse
    end function
    function ambivec_matrix_create_mpi(map, element, index, base, row_starts, column_indices, &
        values, options, matrix) bind(c)
      import
      type(c_ptr), value :: map
      integer(c_int32_t), value :: element
      integer(c_int32_t), value :: index
      integer(c_int32_t), value :: base
      type(c_ptr), value :: row_starts
      type(c_ptr), value :: column_indices
      type(c_ptr), value :: values
      type(c_ptr), value :: options
      type(c_ptr), intent(inout) :: matrix
      integer(c_int32_t) :: ambivec_matrix_create_mpi
    end function
    function ambivec_matrix_create_triplets_mpi(map, element, index, base, count, row_indices, &
        column_indices, matrix) bind(c)
      import
      type(c_ptr), value :: map
      integer(c_int32_t), value :: element
      integer(c_int32_t), value :: index
      integer(c_int32_t), value :: base
      integer(c_int64_t), value :: count
      type(c_ptr), value :: row_indices
      type(c_ptr), value :: column_indices
      type(c_ptr), intent(inout) :: matrix
      integer(c_int32_t) :: ambivec_matrix_create_triplets_mpi
    end function
    function ambivec_map_destroy(map) bind(c)
      import
      type(c_ptr), intent(inout) :: map
      integer(c_int32_t) :: ambivec_map_destroy
    end function
    function ambivec_map_begin_forward(map, count, owned, ghosts, exchange) bind(c)
      import
      type(c_ptr), value :: map
      integer(c_int64_t), value :: count
      type(c_ptr), intent(in) :: owned(*)
      type(c_ptr), intent(in) :: ghosts(*)
      type(c_ptr), intent(inout) :: exchange
      integer(c_int32_t) :: ambivec_map_begin_forward
    end function
    function ambivec_map_begin_reverse(map, count, ghosts, owned, combine, exchange) bind(c)
      import
      type(c_ptr), value :: map
      integer(c_int64_t), value :: count
      type(c_ptr), intent(in) :: ghosts(*)
      type(c_ptr), intent(in) :: owned(*)
      integer(c_int32_t), value :: combine
      type(c_ptr), intent(inout) :: exchange
      integer(c_int32_t) :: ambivec_map_begin_reverse
    end function
    function ambivec_exchange_end(exchange) bind(c)
      import
      type(c_ptr), intent(inout) :: exchange
      integer(c_int32_t) :: ambivec_exchange_end
    end function
    function ambivec_ledger_create(context, since, ledger) bind(c)
      import
      type(c_ptr), value :: context
      type(c_ptr), value :: since
      type(c_ptr), intent(inout) :: ledger
      integer(c_int32_t) :: ambivec_ledger_create
    end function
    function ambivec_ledger_query(ledger, name, value) bind(c)
      import
      type(c_ptr), value :: ledger
      character(kind=c_char), intent(in) :: name(*)
      integer(c_int64_t), intent(out) :: value
      integer(c_int32_t) :: ambivec_ledger_query
    end function
    function ambivec_ledger_entry(ledger, index, activity, cause, file, line, &
        count, bytes, seconds) bind(c)
      import
      type(c_ptr), value :: ledger
      integer(c_int64_t), value :: index
      type(c_ptr), intent(inout) :: activity
      type(c_ptr), intent(inout) :: cause
      type(c_ptr), intent(inout) :: file
      integer(c_int64_t), intent(out) :: line
      integer(c_int64_t), intent(out) :: count
      integer(c_int64_t), intent(out) :: bytes
      real(c_double), intent(out) :: seconds
      integer(c_int32_t) :: ambivec_ledger_entry
    end function
    function ambivec_ledger_table(ledger, text) bind(c)
      import
      type(c_ptr), value :: ledger
      type(c_ptr), intent(inout) :: text
      integer(c_int32_t) :: ambivec_ledger_table
    end function
    function ambivec_ledger_destroy(ledger) bind(c)
      import
      type(c_ptr), intent(inout) :: ledger
      integer(c_int32_t) :: ambivec_ledger_destroy
    end function
    function ambivec_strict(body, data) bind(c)
      import
      type(c_funptr), value :: body
      type(c_ptr), value :: data
      integer(c_int32_t) :: ambivec_strict
    end function
  end interface
end module
