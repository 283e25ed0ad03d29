epochs: 48
log_dir: {checkpoint_dir}/logs
model:
  hidden: {hidden}
  lr: {lr}
  alpha: {decay}
