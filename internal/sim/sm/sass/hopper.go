package sass

// hopperRows has what Hopper adds to Ampere or changes, and Blackwell keeps.
var hopperRows = table{gone: []uint32{0x3c2, 0xb48, 0xd48, 0xf8a}, rows: []row{
	{0x2ca, R2UR, fixed, parts{uniformResult, registerA, setsU, keepDiffers}},
	{0x82f, ELECT, fixed, parts{uniformResult, setsU, readsP}},

	{0x947, BRA, fixed, parts{readsP, relativeTarget, branchMode, branchMembers, anyLane}},
	{0x547, BRA, fixed, parts{relativeTarget, uniformBranch, anyLane}},
	{0x94e, LEPC, fixed, parts{result, nearbyAddress}},
	{0x348, WARPSYNC, fixed, parts{registerA, readsP, collective, ifFlag(Collective, nothing, flag(bit(85), Exclusive))}},
	{0x948, WARPSYNC, fixed, parts{wholeWarp, readsP, collective}},
	{0x91b, ENDCOLLECTIVE, fixed, parts{readsP}},
	{0x152, RPCMOV, allRegisters | immediateB | uniformB, parts{toReturnAddress, oneSource, impliedType(B32)}},
	{0x353, RPCMOV, fixed, parts{result, fromReturnAddress, impliedType(B32)}},
	{0x15d, NANOSLEEP, formsOfB, parts{readsP, oneSource, sleepKind, hint(bit(84), "", "SYNCS")}},

	{0x98e, REDG, fixed, parts{globalAddress(reductionFields), registerB, atomicType, reductionMode, writeOrdering}},
	{0x9a6, REDG, fixed, parts{globalAddress(reductionFields), floatReduction}},
	{0x3a2, ATOM, fixed, floatAtomicParts(atomicFields)},
	{0x9a2, ATOM, fixed, floatAtomicParts(atomicFields)},
	{0x3a3, ATOMG, fixed, floatAtomicParts(atomicFields)},
	{0x9a3, ATOMG, fixed, floatAtomicParts(atomicFields)},

	{0x9a7, SYNCS, fixed, parts{result, barrierAddress, registerB, arrival}},
	{0x5a7, SYNCS, fixed, parts{phaseCheck, required(span(71, 70), 1)}},
	{0x9b1, SYNCS, fixed, parts{barrierCache}},
	{0x9b0, ARRIVES, fixed, parts{barrierAddress, afterCopies, mode(span(71, 70), refused, CountArrival, CountTransaction)}},
	{0x844, STSM, fixed, parts{localAddress(storeFields), registerB, matrixCount, matrixMove(AsStored, Transposed)}},

	{0x3c6, FENCE, fixed, parts{hint(bit(72), "VIEW.ASYNC.S", "VIEW.ASYNC.G")}},
	{0x5ab, CGAERRBAR, fixed, nil},
	{0x82d, PREEXIT, fixed, nil},
	{0x82e, ACQBULK, fixed, nil},
}}

var hopperUniformRows = table{uniform: true, rows: []row{
	{0x9ce, ULEPC, fixed, parts{result, nearbyAddress}},
	{0x5b2, SYNCS, fixed, parts{barrierSetting}},
}}

// onlyHopperRows has what Blackwell's sm_110 lacks again.
var onlyHopperRows = table{rows: []row{
	{0x036, VIADD, formsOfB, parts{result, sourcesAB(plain, negatable), typed(bit(73), B32, U16x2)}},
	{0x048, VIMNMX, formsOfB, parts{result, twoSources, integerExtreme, winners}},
	{0x00f, VIMNMX3, formsOfB, parts{result, threeSources, integerExtreme}},
	{0x046, VIADDMNMX, allForms, parts{result, sourcesABC(plain, negatable, plain), integerExtreme}},
	{0x047, VHMNMX, formsOfB, parts{result, threeExtremePairs, halfType, flushToZero, keepNaN, readsP}},
	{0x23f, DMMA, fixed, parts{result, threeFloats, doubleShape, rounding, addsIf}},
}}

// lackingFromHopper names the instructions of the features that are not simulated.
var lackingFromHopper = func() map[uint32]lackingInstruction {
	all := map[uint32]lackingInstruction{}
	for feature, names := range map[string]map[uint32]Mnemonic{
		"clusters":   {0x1c7: "UCGABAR", 0x1bd: "STAS", 0x1be: "REDAS", 0x1ca: "UGETNEXTWORKID"},
		"wgmma":      {0x1f0: "HGMMA", 0x1f1: "IGMMA", 0x1f2: "BGMMA", 0x1f3: "QGMMA", 0x1c5: "WARPGROUP", 0x15e: "WARPGROUPSET"},
		"setmaxnreg": {0x1c8: "USETMAXREG"},
		"st.bulk":    {0x1cb: "UMEMSETS"},
		"tcgen05": {
			0x1e3: "UTCATOMSWS", 0x1e6: "UTCSHIFT", 0x1e7: "UTCCP", 0x1e9: "UTCBAR", 0x1ea: "UTCMMA", 0x1ed: "STTM", 0x1ee: "LDTM",
			0x04c: "UVIRTCOUNT",
		},
		"the tensor memory accelerator": {
			0x1b4: "UTMALDG", 0x1b5: "UTMASTG", 0x1b6: "UTMAREDG", 0x1b7: "UTMACMDFLUSH", 0x1b8: "UTMAPF", 0x1b9: "UTMACCTL",
			0x1ba: "UBLKCP", 0x1bb: "UBLKRED", 0x1bc: "UBLKPF",
		},
	} {
		for opcode, mnemonic := range names {
			all[opcode] = lackingInstruction{mnemonic, feature}
		}
	}
	return all
}()

type lackingInstruction struct {
	mnemonic Mnemonic
	feature  string
}

// Collective makes WARPSYNC gather threads that wait at different places. They run on together from one of those, up to
// an ENDCOLLECTIVE, where each goes to the Target of its own WARPSYNC.
const Collective Modifier = "COLLECTIVE"

// Modes of SYNCS and ARRIVES, which work on arrival barriers in shared memory. A phase of such a barrier ends when all its
// threads have arrived and no transaction is pending. The counts that are not 1 come from B.
const (
	ArriveAndExpect  Modifier = "ARRIVE.TRANS64"
	ArriveOnce       Modifier = "ARRIVE.TRANS64.A1T0"
	ArriveMany       Modifier = "ARRIVE.TRANS64.ART0"
	ExpectOne        Modifier = "ARRIVE.TRANS64.A0T1"
	ExpectMany       Modifier = "ARRIVE.TRANS64.A0TR"
	CompleteMany     Modifier = "ARRIVE.TRANS64.A0TX"
	CheckPhase       Modifier = "PHASECHK.TRANS64" // U says whether the phase in the top bit of B is over
	CountArrival     Modifier = "ARVCNT"
	CountTransaction Modifier = "TRANSCNT"
)

// Flags of SYNCS.
const (
	OptOut    Modifier = "OPTOUT" // later phases expect that many threads fewer
	WithPeers Modifier = "TMASK"  // the result's low word names the lanes that its high word does not count yet
)

var (
	integerExtreme = group(typed(span(73, 72), U32, S32, U16x2, S16x2), flag(bit(76), Rectify), readsP)
	// winners are the predicates that say whether the low half, and the high half, of the result is that of A.
	winners = group(setsU, setsV, ignored(span(80, 77)))

	collective = group(flag(bit(86), Collective), ifFlag(Collective, relativeTarget, nothing))

	floatReduction = group(registerB, floatAtomicType, mode(span(89, 88), Add, Min, Max), writeOrdering)

	barrierAddress = group(required(usesUniformField, 1), localAddress(storeFields))
	arrival        = group(mode(span(86, 84), ArriveAndExpect, ArriveOnce, ExpectOne, ExpectMany, CompleteMany, ArriveMany),
		flag(bit(73), WithPeers), hint(bit(74), "", "RED"), flag(bit(75), OptOut))
	phaseCheck = group(barrierAddress, registerB, setsU, impliedMode(CheckPhase), hint(bit(72), "", "TRYWAIT"))
)

func floatAtomicParts(fields addressFields) parts {
	return parts{result, globalAddress(fields), floatReduction, setsU}
}

// floatAtomicType reads the type of an atomic on floats, of which it can take a vector.
func floatAtomicType(d *decoder) {
	const single = "F32.FTZ.RN"
	name := choose[Modifier](d, span(76, 73), "F16x2", "F16x4", "F16x8", "BF16x2", "BF16x4", "BF16x8", refused, refused, refused,
		single, "F32x2.FTZ", "F32x4.FTZ", refused, refused, refused, "F64")
	if name == "F64" {
		d.in.Type = F64
		return
	}
	kind := d.peek(span(76, 73))
	d.in.Type, d.in.Words = [...]Type{F16x2, BF16x2, "", F32, "", ""}[kind/3], 1<<(kind%3)
	d.addHint(name)
}

func anyLane(d *decoder) {
	if d.in.Mode == IfUnanimous && d.isSet(bit(84)) {
		d.in.Mode = IfAny
	}
}

// uniformBranch reads a branch on a uniform predicate, which takes the place of P.
func uniformBranch(d *decoder) {
	d.expect(wholeCondition(pField), truePredicate)
	d.expect(usesUniformField, 1)
	d.in.Mode, d.in.P = choose(d, span(33, 32), refused, IfUnanimous), d.conditionIn(span(26, 24), true)
}

// nearbyAddress is the result of LEPC, as a distance in bytes from the next instruction.
func nearbyAddress(d *decoder) { d.in.Target = d.address + Size + uint64(d.readSigned(span(81, 24))) }

func wholeWarp(d *decoder) {
	d.addHint("ALL")
	d.in.A = Operand{Kind: Immediate, Value: ^uint32(0)}
}

func toReturnAddress(d *decoder)   { d.in.D = Operand{Kind: ReturnAddress, Value: d.read(bit(31))} }
func fromReturnAddress(d *decoder) { d.in.A = Operand{Kind: ReturnAddress, Value: d.read(bit(31))} }

// barrierSetting reads the SYNCS that stores a whole barrier, from uniform registers.
func barrierSetting(d *decoder) {
	d.expect(span(73, 72), 1)
	d.in.Mode, d.in.Type = Exchange, B64
	d.in.Memory = Address{Base: Operand{Kind: Zero}, Uniform: d.register(firstField), Offset: d.readSigned(offsetField)}
	result(d)
	registerB(d)
}

// barrierCache reads the SYNCS that drops one barrier, or all, from a cache that is not simulated.
func barrierCache(d *decoder) {
	if d.usesUniform() {
		barrierAddress(d)
		hint(bit(72), "CCTL.IV", "CCTL.WB")(d)
	} else {
		hint(bit(72), "CCTL.IVALL", "CCTL.WBALL")(d)
	}
}

// threeExtremePairs are the sources of VHMNMX, whose last has its selector in a place of its own.
func threeExtremePairs(d *decoder) {
	d.in.A, d.in.B = d.firstSource(halves), d.slotSource(halves)
	d.in.C = d.modified(d.register(lastField), place{lastPairPlace.negate, lastPairPlace.absolute, span(77, 76)}, halves)
}
