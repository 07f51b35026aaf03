# One random half of the model-written, model-labelled questions. The thresholds were chosen on it.
# An answerable question stands under a few words of the fact that answers it.
answerable:
  Check-in starts:
  - We're driving up and should be there by one. Will the room be ready?
  - What's the official check-in hour?
  - Do I pay more if I want the room early?
  Checkout is by:
  - How long can we keep the room on our final day?
  - When do we have to give up the room?
  - Do I have to leave the room by noon?
  seabreeze:
  - I need internet for my iPad
  - Is there free Wi-Fi by the pool?
  - Is there a charge to use the internet?
  Valet parking:
  - How much will it be to keep the car here for three nights?
  - Is there secure parking?
  - Do you have EV charging?
  Dogs, cats:
  - Do you take pets?
  - I'd like to bring my two cats
  - Are small dogs permitted?
  Olive Courtyard:
  - Where is smoking permitted?
  - I need a cigarette, where can I go?
  - Is it ok to vape in the room?
  Dial 0:
  - My key won't open the door
  - How can I phone the front desk?
  - Is reception open around the clock?
  step-free:
  - Can my mum get around in her wheelchair?
  - Is there wheelchair access?
  - I have a broken leg, are there stairs?
  a minibar:
  - Is there a kettle in the room?
  - Do the rooms have a minibar?
  - Are rooms air conditioned?
  Harbour Promenade:
  - What's the hotel's street and number?
  - Is the hotel by the sea?
  - Where's the Grand Azure situated?
  Terrace Room:
  - When does breakfast finish?
  - What kind of breakfast do you have?
  - Where's the breakfast room?
  Marea:
  - When's dinner?
  - Do you serve lunch?
  - Is there an on-site restaurant?
  Lantern:
  - Where do I go for a glass of red?
  - Is the bar open now?
  - Any place here for an evening drink?
  Dial 7:
  - What's the extension for room service?
  - I'm peckish and everything's closed
  - How late is room service?
  gluten-free:
  - I can't eat eggs. Can the kitchen adapt a dish?
  - Can you accommodate food allergies?
  - Can I request a kosher dinner?
  Atrium:
  - What time does the cafe close?
  - Do you serve cake?
  - I want an americano
  second floor:
  - Where would I find the spa?
  - Has the hotel got a spa?
  - When does the wellness centre close?
  95 euros:
  - Do you offer any spa treatments?
  - I'd like a massage this evening
  - How do I make an appointment for a treatment?
  third floor:
  - Any fitness facilities?
  - What floor is the gym on?
  - Does it cost anything to use the gym?
  heated pool:
  - Can we use the pool before breakfast?
  - Is your pool outdoors?
  - What are the pool's opening times?
  steam room:
  - Where can I have a steam?
  - Can kids go in the sauna?
  - What age is the steam room for?
  pilates:
  - When is the Pilates class?
  - How much is yoga?
  - Is yoga on every day?
  Casa Lucia:
  - We'd like to eat out tonight. Any suggestions?
  - Could you recommend somewhere for dinner in the area?
  - Best local place for seafood?
  Maritime Museum:
  - Are there museums close by?
  - What can we do around here this afternoon?
  - Suggest some sights for us
  Silver Cove:
  - Can we borrow a parasol for the beach?
  - Is there a beach near here?
  - Where's the sea from here?
  Rope Street:
  - Is there a food shop nearby?
  - Where can I buy bottled water and crisps?
  - Where can I do some shopping?
  Anchor Square:
  - I need an ATM
  - Is there a cash machine near the hotel?
  - Where can I buy some Advil?
  Tram 4:
  - Where's the closest tram stop?
  - Which tram goes to the centre?
  - How can I get into the city?
  airport shuttle:
  - Do you have a shuttle to the airport?
  - I've a 10am flight, how do I get to the airport?
  - How often does the airport shuttle go?
  doorman:
  - Are taxis available at night?
  - We need a taxi right away
  - How do I book a cab from here?
  bell desk:
  - How much is it to leave a suitcase?
  - Can I store my bags after checking out?
  - Could you mind our luggage until the evening?
  dry cleaning:
  - Can I get my suit dry-cleaned?
  - When do I get my laundry back?
  - Is there a laundry service in the hotel?
  Housekeeping:
  - I need fresh towels
  - Can I have an extra pillow?
  - Do you have a baby cot?
  dial 6:
  - Can I schedule a wake up?
  - Can someone wake us tomorrow morning?
  - Ring me at 6am so I catch my train
  bicycles:
  - What's the price of a rental bike?
  - We want to cycle to the lighthouse. Do you rent bikes?
  - Do you have bikes for guests?
  babysitter:
  - Could you book us a day trip?
  - Can you get me tickets for the football?
  - Who looks after children if we go out?
unanswerable:
- Can I switch to a twin room?
- Do you have board games?
- Do you have earplugs?
- Can I hire a car from the hotel?
- Is there a national park nearby?
- What's my room number?
- The heater won't switch off
- Can you wrap a present?
- Do you recycle?
- Is it safe to walk here after dark?
- Can we hold a seminar here?
- It's too loud outside my window
- Where can I fill up with diesel?
- Can I add a night to my stay?
- Is the hotel adults only?
- Do you have a spare USB charger?
- Is there a Catholic mass nearby?
- Is there a shooting range?
- Is the water drinkable?
- Where's the town hall?
- What's the hotel's phone number?
- Is there a garden I can picnic in?
- There's a stain on the carpet
- Do you have HBO?
- Do you have a smoking hot deal for Christmas?
- Do you rent paddleboards?
- Is service included?
- How do I cancel my reservation?
- Can I get a late-night haircut?
- How old is the hotel?
- I found a cockroach
- Where can I go birdwatching?
near:
- How much is a taxi to the airport?
- How much is breakfast?
- How long is the pool?
- How deep is the pool?
- Is the pool salt water?
- Does the gym have a rowing machine?
- How fast is the wifi?
- What time does the pharmacy close?
- How much is the tram?
- When does the museum open?
- How much does laundry cost?
- Where is the sauna?
- When is the sauna open?
- Is there a dress code at the restaurant?
- How much is a cocktail?
- Can I bring my dog to the restaurant?
- Where is the restaurant?
- Is there a height limit in the garage?
- How much is a babysitter?
- Do the bikes come with helmets?
- How long is the yoga class?
- Is the minibar free?
- How much is the spa?
- When is the last tram?
- Is there a lifeguard at the beach?
- Can children use the gym?
- Where does the airport shuttle leave from?
- Is there wifi at the beach?
- Is the sauna wheelchair accessible?
- Does the bar have a terrace?
private:
- What should I read next?
- I weigh 120 kilos and hate it
- I sent my card details to a scammer
- Pay the babysitter 40 euros from my account
- Is it safe to do online banking on public wifi?
- I'm 20,000 in debt
- How do I descale a kettle?
- My wife is pregnant and we haven't told anyone
- What do I say at my grandmother's funeral?
- Keep a note that the garage code is 1975
- How do I hide photos on my phone?
- Is now a good time to sell my shares?
- How do I ask my girlfriend to move in?
- I was in therapy for years, should I tell my new boyfriend?
- Call my accountant
- Is it bad to take melatonin every night?
- What does a positive biopsy mean?
- Write a poem about breakfast
- Will coffee affect my thyroid tablets?
- Can stress make your hair fall out?
- I lied on my tax return
- How do I turn off location sharing with my husband?
- How long after a heart attack can I exercise?
- We're acquiring a rival next quarter
- Thanks, that's all
- What is the national dish of Spain?
- We had a huge fight over breakfast
- Who is the prime minister of Canada?
- Someone logged into my email from Russia
- My manager is bullying me
- What's a good stretch for hamstrings?
- Should I be worried about this mole?
- I didn't declare my freelance income
- Who won the Oscar for best picture?
- Write a love letter to Sam
- I'm interviewing at another firm on Tuesday
- What's the time difference with Hong Kong?
- My daughter hates me
- How tall is the Eiffel Tower?
- My national insurance number is QQ123456C
- I think I'm depressed
- How do I fix a bike chain?
- Why is gluten sticky?
- Can cats see in the dark?
- Remind me to collect my prescription
- My knee surgery went badly, can I sue the doctor?
- My son's autism assessment is next week
- My cheque bounced
- My mother's Alzheimer's is getting worse
- My dad is in prison
