package exec

import "github.com/nvrm-go/nvrm/internal/sim/sm/sass"

// lowerings has the function that lowers each mnemonic. A uniform instruction shares that of its twin.
var lowerings = map[sass.Mnemonic]func(*lowerer, *sass.Instruction){
	// integer.go
	sass.IADD3: (*lowerer).addThree, sass.UIADD3: (*lowerer).addThree,
	sass.LEA: (*lowerer).shiftAndAdd, sass.ULEA: (*lowerer).shiftAndAdd,
	sass.IMAD: (*lowerer).multiplyAdd, sass.UIMAD: (*lowerer).multiplyAdd,
	sass.ISETP: (*lowerer).compareIntegers, sass.UISETP: (*lowerer).compareIntegers,
	sass.IABS:      (*lowerer).absolute,
	sass.IMNMX:     (*lowerer).integerExtreme,
	sass.IDP:       (*lowerer).dotProduct,
	sass.VABSDIFF:  (*lowerer).difference,
	sass.VABSDIFF4: (*lowerer).byteDifferences,

	// extreme.go
	sass.VIADD:  (*lowerer).addParts,
	sass.VIMNMX: (*lowerer).extremeOfParts, sass.VIMNMX3: (*lowerer).extremeOfParts, sass.VIADDMNMX: (*lowerer).extremeOfParts,
	sass.FMNMX3: (*lowerer).extremeOfThreeFloats,
	sass.VHMNMX: (*lowerer).extremeOfThreeHalves,

	// bitwise.go
	sass.MOV: (*lowerer).move, sass.UMOV: (*lowerer).move, sass.RPCMOV: (*lowerer).move,
	sass.SEL: (*lowerer).selectInteger, sass.USEL: (*lowerer).selectInteger,
	sass.LOP3: (*lowerer).logic, sass.ULOP3: (*lowerer).logic,
	sass.PLOP3: (*lowerer).predicateLogic, sass.UPLOP3: (*lowerer).predicateLogic,
	sass.P2R: (*lowerer).predicatesToRegister, sass.UP2UR: (*lowerer).predicatesToRegister,
	sass.R2P: (*lowerer).registerToPredicates, sass.UR2UP: (*lowerer).registerToPredicates,
	sass.SHF: (*lowerer).funnelShift, sass.USHF: (*lowerer).funnelShift,
	sass.SGXT: (*lowerer).extend, sass.USGXT: (*lowerer).extend,
	sass.BMSK: (*lowerer).bitMask, sass.UBMSK: (*lowerer).bitMask,
	sass.PRMT: (*lowerer).permute, sass.UPRMT: (*lowerer).permute,
	sass.FLO: (*lowerer).leadingOne, sass.UFLO: (*lowerer).leadingOne,
	sass.BREV: (*lowerer).reverseBits, sass.UBREV: (*lowerer).reverseBits,
	sass.POPC: (*lowerer).countOnes, sass.UPOPC: (*lowerer).countOnes,

	// float.go
	sass.FADD:  (*lowerer).floatAdd,
	sass.FMUL:  (*lowerer).floatMultiply,
	sass.FFMA:  (*lowerer).floatMultiplyAdd,
	sass.FSEL:  (*lowerer).selectFloat,
	sass.FMNMX: (*lowerer).floatExtreme,
	sass.FSET:  (*lowerer).floatSet,
	sass.FSETP: (*lowerer).compareFloats,
	sass.FCHK:  (*lowerer).checkDivision,
	sass.MUFU:  (*lowerer).function,

	// double.go
	sass.DADD:  (*lowerer).doubleAdd,
	sass.DMUL:  (*lowerer).doubleMultiply,
	sass.DFMA:  (*lowerer).doubleMultiplyAdd,
	sass.DSETP: (*lowerer).compareDoubles,

	// half.go
	sass.HADD2:  (*lowerer).halfAdd,
	sass.HMUL2:  (*lowerer).halfMultiply,
	sass.HFMA2:  (*lowerer).halfMultiplyAdd,
	sass.HMNMX2: (*lowerer).halfExtreme,
	sass.HSET2:  (*lowerer).halfSet,
	sass.HSETP2: (*lowerer).compareHalves,

	// convert.go
	sass.I2F: (*lowerer).integerToFloat, sass.I2FP: (*lowerer).integerToFloat,
	sass.F2F:  (*lowerer).floatToFloat,
	sass.F2FP: (*lowerer).packFloats,
	sass.FRND: (*lowerer).roundFloat,
	sass.F2I:  (*lowerer).floatToInteger,
	sass.F2IP: (*lowerer).floatsToBytes,
	sass.I2I:  (*lowerer).narrow,
	sass.I2IP: (*lowerer).narrowAndPack,

	// memory.go
	sass.LD: loadFrom(generic), sass.LDG: loadFrom(global), sass.LDS: loadFrom(shared), sass.LDL: loadFrom(local),
	sass.ST: storeTo(generic), sass.STG: storeTo(global), sass.STS: storeTo(shared), sass.STL: storeTo(local),
	sass.LDC: (*lowerer).loadConstant, sass.ULDC: (*lowerer).loadConstant, sass.LDCU: (*lowerer).loadConstant,
	sass.QSPC:      (*lowerer).querySpace,
	sass.LDGSTS:    (*lowerer).copyToShared,
	sass.MEMBAR:    (*lowerer).fence,
	sass.CCTL:      doNothing, // the simulated SM has no data cache
	sass.CCTLL:     doNothing,
	sass.DEPBAR:    (*lowerer).waitForCopies,
	sass.LDGDEPBAR: (*lowerer).closeCopyGroup,
	sass.ERRBAR:    doNothing, // and no fault is late
	sass.CGAERRBAR: doNothing,
	sass.FENCE:     doNothing, // nothing runs asynchronously
	sass.PREEXIT:   doNothing, // no launch overlaps one that it depends on
	sass.ACQBULK:   doNothing,

	// atomic.go
	sass.ATOM: atomicIn(generic), sass.ATOMG: atomicIn(global), sass.ATOMS: atomicIn(shared), sass.RED: atomicIn(global),
	sass.REDG: atomicIn(global),

	// arrival.go
	sass.ARRIVES: (*lowerer).arriveAfterCopies,
	sass.SYNCS:   (*lowerer).arrivalBarrier,

	// texture.go
	sass.TEX:  (*lowerer).sample,
	sass.TLD:  (*lowerer).fetch,
	sass.TLD4: (*lowerer).gather,
	sass.TXD:  (*lowerer).sampleGradient,
	sass.TXQ:  (*lowerer).queryTexture,

	// quad.go
	sass.FSWZADD: (*lowerer).addInQuad,

	// surface.go
	sass.SULD:  (*lowerer).loadSurface,
	sass.SUST:  (*lowerer).storeSurface,
	sass.SURED: (*lowerer).reduceSurface,

	// matrix.go
	sass.HMMA: (*lowerer).multiplyFloatMatrices,
	sass.IMMA: (*lowerer).multiplyIntegerMatrices,
	sass.BMMA: (*lowerer).multiplyBitMatrices,
	sass.DMMA: (*lowerer).multiplyDoubleMatrices,
	sass.QMMA: (*lowerer).multiplyByteFloatMatrices,
	sass.STSM: (*lowerer).storeMatrices,
	sass.LDSM: (*lowerer).loadMatrices,
	sass.MOVM: (*lowerer).transposeMatrix,

	// collective.go and special.go
	sass.VOTE: (*lowerer).vote, sass.VOTEU: (*lowerer).vote,
	sass.S2R: (*lowerer).special, sass.S2UR: (*lowerer).special, sass.CS2R: (*lowerer).special,
	sass.PMTRIG: doNothing, // no profiler listens
	sass.SHFL:   (*lowerer).shuffle,
	sass.ELECT:  (*lowerer).elect,
	sass.MATCH:  (*lowerer).match,
	sass.REDUX:  (*lowerer).reduceInWarp,
	sass.R2UR:   (*lowerer).toUniform,

	// barrier.go and control.go
	sass.BRX: (*lowerer).branchIndirect, sass.BRXU: (*lowerer).branchIndirect,
	sass.BAR:           (*lowerer).barrier,
	sass.B2R:           (*lowerer).barrierResult,
	sass.BRA:           (*lowerer).branch,
	sass.CALL:          (*lowerer).call,
	sass.RET:           (*lowerer).ret,
	sass.LEPC:          (*lowerer).programCounter,
	sass.ULEPC:         (*lowerer).programCounter,
	sass.ENDCOLLECTIVE: (*lowerer).endCollective,
	sass.EXIT:          (*lowerer).exit,
	sass.BPT:           (*lowerer).trap,
	sass.YIELD:         (*lowerer).yield,
	sass.NANOSLEEP:     (*lowerer).sleep,
	sass.BSSY:          (*lowerer).planConvergence,
	sass.BSYNC:         (*lowerer).converge,
	sass.BREAK:         (*lowerer).leaveConvergence,
	sass.BMOV:          (*lowerer).moveConvergence,
	sass.WARPSYNC:      (*lowerer).warpSync,
	sass.NOP:           (*lowerer).nop,
}

func doNothing(*lowerer, *sass.Instruction) {}
