# Writes the file INPUT to the C file OUTPUT, as the zero-terminated array NAME.
file(READ "${INPUT}" bytes HEX)
string(REPEAT ".." 16 row)
string(REGEX REPLACE "(${row})" "\\1\n" bytes "${bytes}")
string(REGEX REPLACE "([0-9a-f][0-9a-f])" "'\\\\x\\1'," bytes "${bytes}")
file(WRITE "${OUTPUT}" "extern const char ${NAME}[];\nconst char ${NAME}[] = {\n${bytes}0};\n")
