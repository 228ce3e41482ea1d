! The part of rushlight.h that loads and runs a model, for Fortran 2018.
module rushlight
  use, intrinsic :: iso_c_binding
  implicit none

  integer(c_int8_t), parameter :: dl_int = 0, dl_float = 2

  type, bind(c) :: dl_tensor
    type(c_ptr) :: data = c_null_ptr
    integer(c_int32_t) :: device_type = 1, device_id = 0
    integer(c_int32_t) :: ndim = 0
    integer(c_int8_t) :: code = dl_float, bits = 32
    integer(c_int16_t) :: lanes = 1
    type(c_ptr) :: shape = c_null_ptr, strides = c_null_ptr
    integer(c_int64_t) :: byte_offset = 0
  end type

  type, bind(c) :: rushlight_input
    type(c_ptr) :: tensor
    integer(c_int32_t) :: flags = 0
  end type

  interface
    integer(c_int) function rushlight_model_load(path, options, model) bind(c)
      import
      character(kind=c_char), intent(in) :: path(*)
      type(c_ptr), value :: options
      type(c_ptr), intent(out) :: model
    end function

    integer(c_int) function rushlight_session_new(model, session) bind(c)
      import
      type(c_ptr), value :: model
      type(c_ptr), intent(out) :: session
    end function

    integer(c_int) function rushlight_session_run(session, inputs, count) bind(c)
      import
      type(c_ptr), value :: session
      type(rushlight_input), intent(in) :: inputs(*)
      integer(c_size_t), value :: count
    end function

    integer(c_int) function rushlight_session_output(session, position, tensor) bind(c)
      import
      type(c_ptr), value :: session
      integer(c_size_t), value :: position
      type(dl_tensor), intent(out) :: tensor
    end function

    subroutine rushlight_session_free(session) bind(c)
      import
      type(c_ptr), value :: session
    end subroutine

    subroutine rushlight_model_free(model) bind(c)
      import
      type(c_ptr), value :: model
    end subroutine

    type(c_ptr) function rushlight_message() bind(c)
      import
    end function

    integer(c_size_t) function strlen(text) bind(c)
      import
      type(c_ptr), value :: text
    end function
  end interface

contains

  ! Stops with rushlight's message unless the call succeeded.
  subroutine check(status)
    use, intrinsic :: iso_fortran_env, only: error_unit
    integer(c_int), intent(in) :: status
    character(kind=c_char), pointer :: message(:)

    if (status == 0) return
    call c_f_pointer(rushlight_message(), message, [strlen(rushlight_message())])
    write (error_unit, '(*(a))') 'error: ', message
    stop 1, quiet=.true.
  end subroutine
end module
