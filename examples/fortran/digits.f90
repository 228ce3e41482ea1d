! Classifies handwritten digits.
!
!   gfortran rushlight.f90 digits.f90 $(pkg-config --libs rushlight) -o digits
!   ./digits crates/rushlight/examples/digits/{model.pt2,held_out.csv}
program classify_digits
  use rushlight
  implicit none

  integer, parameter :: side = 8, classes = 10, most_digits = 1000
  ! Fortran's first index varies fastest, so PyTorch's [digit, row, column] is written backwards.
  real(c_float), target, save :: pixels(side, side, most_digits)
  real(c_float), pointer :: scores(:, :)
  integer(c_int64_t), target :: sizes(3)
  integer :: labels(most_digits), answers(most_digits), pytorch_answers(most_digits), total, unit, status
  character(4096) :: model_path, digits_path
  type(c_ptr) :: model, session
  type(dl_tensor), target :: images, output

  if (command_argument_count() /= 2) error stop 'usage: digits MODEL.pt2 DIGITS.csv'
  call get_command_argument(1, model_path)
  call get_command_argument(2, digits_path)

  open (newunit=unit, file=digits_path, status='old', action='read')
  do total = 0, most_digits - 1
    read (unit, *, iostat=status) labels(total + 1), pytorch_answers(total + 1), pixels(:, :, total + 1)
    if (status /= 0) exit
  end do
  close (unit)

  call check(rushlight_model_load(trim(model_path)//c_null_char, c_null_ptr, model))
  call check(rushlight_session_new(model, session))

  sizes = [total, side, side]
  images = dl_tensor(data=c_loc(pixels), ndim=3, shape=c_loc(sizes))
  call check(rushlight_session_run(session, [rushlight_input(c_loc(images))], 1_c_size_t))
  call check(rushlight_session_output(session, 0_c_size_t, output))

  call c_f_pointer(output%data, scores, [classes, total])
  answers(:total) = maxloc(scores, dim=1) - 1
  print '(3(a, i0), a)', 'Of ', total, ' digits, ', count(answers(:total) == labels(:total)), ' are right, and ', &
    count(answers(:total) == pytorch_answers(:total)), ' are as PyTorch reads them.'

  call rushlight_session_free(session)
  call rushlight_model_free(model)
end program
