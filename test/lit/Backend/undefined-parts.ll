; Element 3 has no value. LLVM 22 would drop it from the tuple, and still take the reads of it for real ones.
; RUN: ptx2amd-opt %s --arch gfx1200 --passes=verify --emit=asm -print-before=register-coalescer -o /dev/null 2>&1 \
; RUN:   | FileCheck %s
; CHECK: V_CNDMASK_B32{{.*}} undef %{{[0-9]+}}.sub3
define amdgpu_kernel void @kernel(ptr addrspace(1) %out, i32 %uniform, i32 %go) {
entry:
  %t = call i32 @llvm.amdgcn.workitem.id.x()
  %start = insertelement <8 x i32> <i32 0, i32 11, i32 12, i32 poison, i32 0, i32 15, i32 16, i32 17>, i32 %t, i32 0
  %array = insertelement <8 x i32> %start, i32 %uniform, i32 4
  %first = extractelement <8 x i32> %array, i32 %t
  store volatile i32 %first, ptr addrspace(1) %out
  %skip = icmp eq i32 %go, 0
  br i1 %skip, label %end, label %read

read:
  %index = lshr i32 %t, 2
  %second = extractelement <8 x i32> %array, i32 %index
  store volatile i32 %second, ptr addrspace(1) %out
  br label %end

end:
  ret void
}
