" Tegula's kernel language: C, with the words below.
if exists('b:current_syntax')
  finish
endif
runtime! syntax/c.vim

syntax keyword tegulaQualifier kernel mut atomic unsafe constexpr
syntax keyword tegulaStatement where
syntax keyword tegulaOperator typeof
syntax keyword tegulaType bool i4 i8 i16 i32 i64 u4 u8 u16 u32 u64 f16 bf16 tf32 f32 f64
syntax keyword tegulaType f8e4m3 f8e5m2 f8e8m0 f4e2m1

" These are names anywhere else.
syntax match tegulaQualifier "\<at\ze\s*\["
syntax match tegulaQualifier "\<in\ze\s\+\h\w*\s*\["
syntax match tegulaStatement "\<requires\ze\s*("
syntax match tegulaType "\<\%(type\|token\)\ze\s\+\h"
syntax match tegulaAttribute "\[\[.\{-}\]\]"

highlight default link tegulaQualifier StorageClass
highlight default link tegulaStatement Statement
highlight default link tegulaOperator Operator
highlight default link tegulaType Type
highlight default link tegulaAttribute PreProc

let b:current_syntax = 'tegula'
