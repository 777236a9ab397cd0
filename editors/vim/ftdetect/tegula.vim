autocmd BufNewFile,BufRead *.tile setfiletype tegula
