{
  global: pyronn_*;
  local: *;
};
